// SPDX-License-Identifier: GPL-2.0-only
/*
 * publisher MODE [exit]: has counters for "usrcache ps" to find, or files that only look
 * like them. Unless told to exit, it prints its pid as /proc has it and its process group,
 * and waits for that group to be killed.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "helpers/util.h"
#include "report/counters.h"
#include "xpmem/xpmem.h"

#define LOOKALIKE "/tmp/memfd:" USRC_COUNTERS_NAME

static struct usrc_counters counters = {
	.magic = USRC_COUNTERS_MAGIC,
	.misses = 1,
	.threads = { [0].hits = 1, [USRC_COUNTER_THREADS - 1].hits = 2 },
};

/* The parent waits to be killed if @parent_stays, and otherwise the child does. */
static void fork_and_stay(bool parent_stays)
{
	const pid_t pid = fork();

	must(pid >= 0);
	if (parent_stays != !!pid)
		return;
	for (;;)
		pause();
}

/* Under "usrcache run --cache", this makes one miss and nine hits. */
static struct ibv_pd *register_ten_times(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	char *memory = map_anon(NULL, PAGE);

	must(pd);
	ibv_free_device_list(devices);
	for (int i = 0; i < 10; i++) {
		struct ibv_mr *mr = ibv_reg_mr(pd, memory, PAGE, IBV_ACCESS_LOCAL_WRITE);

		must(mr && !ibv_dereg_mr(mr));
	}
	return pd;
}

static void reuse_a_buffer(void)
{
	register_ten_times();
}

/* LeakSanitizer would object to anything that was left, whether by us or by the library. */
static void reuse_and_tidy_up(void)
{
	struct ibv_pd *pd = register_ten_times();
	struct ibv_context *context = pd->context;

	must(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
}

#define PRELOADED(function) ((__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

/* Makes one segment and two attachments, with the libxpmem that the launcher has preloaded. */
static void use_xpmem(void)
{
	struct xpmem_addr start = {};
	xpmem_segid_t segment;

	must(PRELOADED(xpmem_make));
	segment = PRELOADED(xpmem_make)(map_anon(NULL, PAGE), PAGE, XPMEM_PERMIT_MODE, (void *)0600);
	start.apid = PRELOADED(xpmem_get)(segment, XPMEM_RDWR, XPMEM_PERMIT_MODE, NULL);
	for (int i = 0; i < 2; i++)
		must(PRELOADED(xpmem_attach)(start, PAGE, NULL) != MAP_FAILED);
}

static int fill_with_counters(int fd, size_t size)
{
	counters.pid = getpid();
	must(fd >= 0 && write(fd, &counters, size) == (ssize_t)size);
	return fd;
}

static int publish(size_t size)
{
	return fill_with_counters(memfd_create(USRC_COUNTERS_NAME, 0), size);
}

/* The child has the only descriptor of its parent's counters. */
static void bequeath(void)
{
	const int fd = publish(sizeof(counters));

	fork_and_stay(false);
	close(fd);
}

/* It is pid 1 in its namespace, and so is the child that inherits its counters. */
static void publish_in_a_container(void)
{
	must(!unshare(CLONE_NEWPID));
	fork_and_stay(true);
	publish(sizeof(counters));
	must(!unshare(CLONE_NEWPID));
	fork_and_stay(false);
}

/* Its verdict is none that we know, and its job's id is odd and has no end. */
static void publish_nonsense(void)
{
	counters.protection = (1ULL << 32) + USRC_PROTECTED;
	memset(counters.job, 'x', sizeof(counters.job));
	memcpy(counters.job, "\033\"\n", 3);
	memset(counters.reserved, 'y', sizeof(counters.reserved));
	publish(sizeof(counters));
}

/* An open of this one waits until the lease is given up. */
static void publish_under_a_lease(void)
{
	const int first = publish(sizeof(counters));
	char path[64];
	int fd;

	/* The kernel grants no lease on the descriptor that memfd_create() gave. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", first);
	fd = open(path, O_RDWR);
	close(first);
	must(signal(SIGIO, SIG_IGN) != SIG_ERR && !fcntl(fd, F_SETLEASE, F_WRLCK));
}

/* On a mount that has been detached, a deleted file has the same link as the memfd. */
static void open_lookalikes(void)
{
	must(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	must(!mount("lookalikes", "/tmp", "tmpfs", 0, NULL));
	must(!mkfifo(LOOKALIKE, 0600) && open(LOOKALIKE, O_RDONLY | O_NONBLOCK) >= 0);
	must(!unlink(LOOKALIKE));
	fill_with_counters(open(LOOKALIKE, O_RDWR | O_CREAT, 0600), sizeof(counters));
	must(!unlink(LOOKALIKE) && !umount2("/tmp", MNT_DETACH));
}

static void publish_nothing_valid(void)
{
	open_lookalikes();
	publish_under_a_lease();
	publish(0);
	publish(sizeof(counters) - 1);
	counters.magic++;
	must(!ftruncate(publish(sizeof(counters)), 1LL << 40));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "reuser", reuse_a_buffer },
		{ "tidy", reuse_and_tidy_up },
		{ "sharer", use_xpmem },
		{ "babbler", publish_nonsense },
		{ "parent", bequeath },
		{ "container", publish_in_a_container },
		{ "impostor", publish_nothing_valid },
	};
	const pid_t group = getpid();
	char pid[16] = "";

	for (size_t i = 0; argc >= 2 && i < ARRAY_SIZE(modes); i++) {
		if (strcmp(argv[1], modes[i].name) != 0)
			continue;
		must(!setpgid(0, 0));
		modes[i].run();
		if (argc > 2)
			return 0;
		must(readlink("/proc/self", pid, sizeof(pid) - 1) > 0);
		dprintf(STDOUT_FILENO, "%s %d\n", pid, group);
		for (;;)
			pause();
	}
	fputs("Usage: publisher MODE [exit]\n", stderr);
	return 2;
}
