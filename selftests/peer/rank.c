// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "helpers/touch.h"
#include "rank.h"

#define VARIABLE "USRCACHE_TEST_RANK"
/* Far from where any architecture puts programs, libraries and stacks. */
#define COMMON ((char *)(1UL << 36))
#define COMMON_SIZE (1UL << 16)
#define MAX_CHILDREN 8

struct rank {
	sem_t asked, answered;
	uintptr_t fn;		/* from rank_call(), since each exec() moves the program */
	void *arg;
	long result;
	pid_t tid;
	int device;
	bool aslr;
};

/* In the test. */
static int common_fd = -1;
static size_t common_used;
static pid_t children[MAX_CHILDREN];
static int nr_children;

/* In a rank: its process's open of the module. */
static int device;

static void map_common(int fd)
{
	must(mmap(COMMON, COMMON_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == COMMON);
}

void *common_alloc(size_t size)
{
	char *memory = COMMON + common_used;

	if (common_fd < 0) {
		common_fd = memfd_create("common", 0);
		must(!ftruncate(common_fd, COMMON_SIZE));
		map_common(common_fd);
	}
	common_used += (size + 63) & ~63UL;
	must(common_used <= COMMON_SIZE);
	return memory;
}

static void *serve(void *arg)
{
	struct rank *rank = arg;

	rank->tid = (pid_t)syscall(SYS_gettid);
	rank->device = device;
	while (!sem_post(&rank->answered)) {
		while (sem_wait(&rank->asked))
			must(errno == EINTR);
		rank->result = ((rank_fn *)((uintptr_t)rank_call + rank->fn))(rank->arg);
	}
	abort();
}

static void serve_as_process(struct rank *rank)
{
	must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	device = dev_open();
	serve(rank);
}

/* A rank that has been through exec() never gets as far as main(). */
static __attribute__((constructor)) void serve_if_rank(void)
{
	char *text = getenv(VARIABLE);

	if (!text)
		return;
	map_common((int)strtol(text, &text, 10));
	serve_as_process((struct rank *)(COMMON + strtol(text, NULL, 10)));
}

static struct rank *rank_alloc(bool aslr)
{
	struct rank *rank = common_alloc(sizeof(*rank));

	must(!sem_init(&rank->asked, 1, 0) && !sem_init(&rank->answered, 1, 0));
	rank->aslr = aslr;
	return rank;
}

struct rank *rank_exec(bool aslr)
{
	struct rank *rank = rank_alloc(aslr);
	char text[64];
	pid_t pid;

	/* So that ranks_end() can wait for the ranks that this one forks. */
	must(nr_children < MAX_CHILDREN && !prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid = fork();
	must(pid >= 0);
	if (!pid) {
		snprintf(text, sizeof(text), "%d %td", common_fd, (char *)rank - COMMON);
		must(!setenv(VARIABLE, text, 1) && personality(aslr ? 0 : ADDR_NO_RANDOMIZE) >= 0);
		must(!execl("/proc/self/exe", "rank", NULL));
	}
	children[nr_children++] = rank->tid = pid;
	rank_answer(rank);
	return rank;
}

static long start_child(void *rank)
{
	pid_t pid = fork();

	if (!pid)
		serve_as_process(rank);
	return pid > 0;
}

static long start_thread(void *rank)
{
	pthread_t thread;

	return !pthread_create(&thread, NULL, serve, rank);
}

struct rank *rank_beside(struct rank *other, enum relation relation)
{
	struct rank *rank;

	if (relation == EXECED)
		return rank_exec(other->aslr);
	rank = rank_alloc(other->aslr);
	rank->tid = other->tid;
	must(rank_call(other, relation == FORKED ? start_child : start_thread, rank));
	rank_answer(rank);
	return rank;
}

void ranks_end(void)
{
	while (nr_children)
		kill(children[--nr_children], SIGKILL);
	while (wait(NULL) > 0)
		;
}

void rank_ask(struct rank *rank, rank_fn *fn, void *arg)
{
	rank->fn = (uintptr_t)fn - (uintptr_t)rank_call;
	rank->arg = arg;
	must(!sem_post(&rank->asked));
}

static long status_field(const struct rank *rank, const char *key)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", rank->tid);
	return read_field(path, key);
}

long rank_answer(struct rank *rank)
{
	for (;;) {
		const struct timespec soon = { .tv_sec = time(NULL) + 2 };

		if (!sem_timedwait(&rank->answered, &soon))
			return rank->result;
		/* A dead task has no memory. */
		must(status_field(rank, "VmSize:") > 0);
	}
}

long rank_call(struct rank *rank, rank_fn *fn, void *arg)
{
	rank_ask(rank, fn, arg);
	return rank_answer(rank);
}

bool rank_has_answered(struct rank *rank)
{
	int value;

	must(!sem_getvalue(&rank->answered, &value));
	return value > 0;
}

bool rank_is_blocked(struct rank *rank)
{
	long switches = status_field(rank, "voluntary_ctxt_switches:");

	if (status_field(rank, "State:\tD") < 0)
		return false;
	usleep(10000);
	return status_field(rank, "State:\tD") >= 0 &&
	       status_field(rank, "voluntary_ctxt_switches:") == switches;
}

pid_t rank_tid(const struct rank *rank)
{
	return rank->tid;
}

static long share(void *arg)
{
	struct usrcache_ioc_share request = {
		.size = sizeof(request), .rights = USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE,
		.len = USRCACHE_SHARE_TO_END,
	};
	struct buffer *buffer = arg;

	must(!dev_call(device, USRCACHE_IOC_SHARE, &request));
	buffer->share = request.out_id;
	return 0;
}

/* Not through the library, which widens attachments and keeps them. */
static long attach(void *arg)
{
	struct buffer *buffer = arg;
	struct usrcache_ioc_attach request = {
		.size = sizeof(request), .flags = USRCACHE_ATTACH_WRITE, .id = buffer->share,
		.offset = (uintptr_t)buffer->owned, .len = buffer->len,
	};
	int err = dev_call(device, USRCACHE_IOC_ATTACH, &request);

	if (!err)
		buffer->view = (char *)(uintptr_t)request.out_addr;
	return err;
}

int buffer_attach(struct buffer *buffer, struct rank *owner, struct rank *peer)
{
	if (!buffer->share)
		rank_call(owner, share, buffer);
	return (int)rank_call(peer, attach, buffer);
}

static long map_owned(void *arg)
{
	struct buffer *buffer = arg;

	buffer->owned = map_anon(NULL, buffer->len);
	madvise(buffer->owned, buffer->len, MADV_NOHUGEPAGE);
	return 0;
}

struct buffer *buffer_create(struct rank *owner, size_t len)
{
	struct buffer *buffer = common_alloc(sizeof(*buffer));

	buffer->len = len;
	rank_call(owner, map_owned, buffer);
	return buffer;
}

static void write_each_page(volatile char *addr, size_t len)
{
	for (size_t at = 0; at < len; at += PAGE)
		addr[at] = 1;
}

long buffer_write_owned(void *arg)
{
	struct buffer *buffer = arg;

	write_each_page(buffer->owned, buffer->len);
	return 0;
}

long buffer_write_view(void *arg)
{
	struct buffer *buffer = arg;

	write_each_page(buffer->view, buffer->len);
	return 0;
}

long buffer_discard(void *arg)
{
	struct buffer *buffer = arg;

	must(!madvise(buffer->owned, buffer->len, MADV_DONTNEED));
	return 0;
}

long load_byte(void *addr)
{
	return try_load(addr);
}

long store_one(void *addr)
{
	return try_store(addr, 1);
}

/* The test reads it, since stdio in a rank might wait for the rank's mmap lock. */
static long counter(const struct rank *rank, const char *key)
{
	char path[64];
	long value;

	snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", rank->tid, rank->device);
	value = read_field(path, key);
	must(value >= 0);
	return value;
}

long mapped_bytes(struct rank *owner)
{
	return counter(owner, "usrcache-share_mapped_bytes:");
}

long faulted_bytes(struct rank *owner)
{
	return counter(owner, "usrcache-share_faulted_bytes:");
}

long test_rounds(long usual)
{
	const char *text = getenv("USRCACHE_TEST_ROUNDS");

	return text && *text ? strtol(text, NULL, 10) : usual;
}
