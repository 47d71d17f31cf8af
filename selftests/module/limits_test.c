// SPDX-License-Identifier: GPL-2.0-only
/* Each limit refuses before it costs anything, and the obvious ways round it are shut. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "helpers/harness.h"
#include "helpers/util.h"

#define MIB (1UL << 20)
#define GIB (1UL << 30)
#define TIB (1UL << 40)

#define BUDGET_PAGES 16
#define BUDGET (BUDGET_PAGES * PAGE)

#define CGROUP "/sys/fs/cgroup/usrcache-limits"

static char *reserve(size_t len)
{
	char *map = mmap(NULL, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	must(map != MAP_FAILED);
	return map;
}

static struct usrcache_ioc_info info_of(int fd)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };

	must(!dev_call(fd, USRCACHE_IOC_INFO, &info));
	return info;
}

/* Forks, but shares the descriptors, so that the child's opens outlive it. */
static pid_t fork_with_our_files(void)
{
	return (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0L, 0L, 0L, 0L);
}

FIXTURE(limits) {
	int fd;
	char *buffer;
	long max_watches;	/* to restore, unless 0 */
	bool has_cgroup;
};

FIXTURE_SETUP(limits)
{
	self->fd = dev_open();
	self->buffer = reserve(TIB);
	limit_memlock(BUDGET);
}

FIXTURE_TEARDOWN_PARENT(limits)
{
	char text[24];

	snprintf(text, sizeof(text), "%ld", self->max_watches);
	if (self->max_watches)
		must(write_text(PARAMETERS "max_watches", text));
	if (self->has_cgroup)
		must(eventually(!rmdir(CGROUP)));
}

/* More than the RAM, and more than the memlock limit alone. */
static void ask_for_too_much(int fd, char *buffer)
{
	must(dev_watch(fd, buffer, TIB, USRCACHE_WATCH_WRITE, NULL) == -EFBIG);
	must(dev_watch(fd, buffer, TIB / 2, USRCACHE_WATCH_WRITE, NULL) == -EFBIG);
	must(dev_watch(fd, buffer, 2 * GIB, USRCACHE_WATCH_WRITE, NULL) == -EFBIG);
}

TEST_F(limits, a_terabyte_is_refused_untouched)
{
	unsigned char present;

	ask_for_too_much(self->fd, self->buffer);
	ASSERT_EQ(0, mincore(self->buffer, PAGE, &present));
	EXPECT_EQ(0, present & 1);
	EXPECT_EQ(0, dev_info(self->fd, "watches"));
	EXPECT_EQ(0, dev_watch(self->fd, self->buffer, BUDGET, 0, NULL));
}

TEST_F(limits, no_memlock_limit_admits_more_than_the_ram)
{
	size_t ram = sysconf(_SC_PHYS_PAGES) * PAGE;

	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY }))
		SKIP(return, "needs root");
	/* Unmapped, so that a module without the check fails the test and not the machine. */
	munmap(self->buffer, TIB);
	EXPECT_EQ(-EFBIG, dev_watch(self->fd, self->buffer, ram + GIB, 0, NULL));
}

static bool make_cgroup(void)
{
	return write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory") &&
	       !mkdir(CGROUP, 0755);
}

/* The list of pages for the smallest of those requests would take 4 MiB. */
TEST_F(limits, a_refusal_allocates_nothing_in_proportion)
{
	self->has_cgroup = make_cgroup();
	if (!self->has_cgroup)
		SKIP(return, "needs root");
	ASSERT_TRUE(write_text(CGROUP "/cgroup.procs", "0"));
	/* The kernel counts each allocation that runs into this. */
	ASSERT_TRUE(write_text(CGROUP "/memory.max", "2M"));

	ask_for_too_much(self->fd, self->buffer);
	EXPECT_EQ(0, read_field(CGROUP "/memory.events", "max "));
}

TEST_F(limits, the_cgroup_pays_for_watches_and_opens)
{
	long before;

	self->has_cgroup = make_cgroup();
	if (!self->has_cgroup)
		SKIP(return, "needs root");
	ASSERT_TRUE(write_text(CGROUP "/cgroup.procs", "0"));
	limit_memlock(2048 * PAGE);

	/* A watch is well over 200 bytes, and an open has a page. */
	before = read_number(CGROUP "/memory.current");
	for (int i = 0; i < 500; i++)
		dev_open();
	EXPECT_TRUE(eventually(read_number(CGROUP "/memory.current") - before > 400 * PAGE));

	before = read_field(CGROUP "/memory.stat", "slab_unreclaimable ");
	for (int i = 0; i < 2000; i++)
		must(!dev_watch(self->fd, self->buffer + i % 4 * PAGE, PAGE, 0, NULL));
	EXPECT_TRUE(eventually(read_field(CGROUP "/memory.stat", "slab_unreclaimable ") - before >
			       2000L * 150));
}

TEST_F(limits, opens_share_the_memlock_budget)
{
	int other;

	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, BUDGET, 0, NULL));
	/* Closing one of them forgives nothing. */
	for (int i = 0; i < 3; i++) {
		other = dev_open();
		must(dev_watch(other, self->buffer + BUDGET, PAGE, 0, NULL) == -EDQUOT);
		close(other);
	}
	other = dev_open();
	close(self->fd);
	EXPECT_EQ(0, dev_watch(other, self->buffer + BUDGET, BUDGET, 0, NULL));
}

TEST_F(limits, a_mapping_that_keeps_an_open_keeps_its_charge)
{
	const volatile struct usrcache_page *page = dev_map(self->fd);
	int other;

	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, BUDGET, 0, NULL));
	close(self->fd);
	other = dev_open();
	EXPECT_EQ(-EDQUOT, dev_watch(other, self->buffer, PAGE, 0, NULL));
	munmap((void *)page, PAGE);
	EXPECT_EQ(0, dev_watch(other, self->buffer, BUDGET, 0, NULL));
}

static int watch_through_a_new_open(void *page)
{
	return -dev_watch(dev_open(), page, PAGE, 0, NULL);
}

TEST_F(limits, a_process_that_shares_the_memory_shares_the_budget)
{
	char *stack = map_anon(NULL, MIB);
	int status;

	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, BUDGET, 0, NULL));
	status = wait_for(clone(watch_through_a_new_open, stack + MIB, CLONE_VM | CLONE_VFORK,
				self->buffer));
	EXPECT_EQ(W_EXITCODE(EDQUOT, 0), status);
}

static void *take_pages(void *page)
{
	int fd = dev_open();
	long taken = 0;

	while (taken <= BUDGET_PAGES && !dev_watch(fd, page, PAGE, 0, NULL))
		taken++;
	return (void *)taken;
}

TEST_F(limits, racing_threads_get_one_budget_between_them)
{
	pthread_t threads[8];
	long total = 0;
	void *taken;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		must(!pthread_create(&threads[i], NULL, take_pages, self->buffer + i * PAGE));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		must(!pthread_join(threads[i], &taken));
		total += (long)taken;
	}
	EXPECT_EQ(BUDGET_PAGES, total);
}

TEST_F(limits, root_of_a_user_namespace_is_not_exempt)
{
	if (unshare(CLONE_NEWUSER))
		SKIP(return, "user namespaces are not allowed");
	EXPECT_EQ(-EFBIG, dev_watch(dev_open(), self->buffer, BUDGET + PAGE, 0, NULL));
}

TEST_F(limits, descriptors_kept_past_exit_keep_no_pins)
{
	for (int generation = 0; generation < 8; generation++) {
		int kept = 100 + generation;
		pid_t pid = fork_with_our_files();

		if (!pid) {
			must(dup2(dev_open(), kept) == kept);
			_exit(dev_watch(kept, self->buffer, BUDGET, USRCACHE_WATCH_WRITE, NULL));
		}
		must(!wait_for(pid));
		must(eventually(!dev_info(kept, "pinned_bytes") && !dev_info(kept, "watches")));
		/* Nor is the dead owner's budget there for the taking. */
		EXPECT_EQ(-EPERM, dev_watch(kept, self->buffer, PAGE, 0, NULL));
	}
}

TEST_F(limits, the_cap_counts_all_opens_and_unread_deaths)
{
	long max_watches = read_number(PARAMETERS "max_watches");
	int other = dev_open();

	if (!write_text(PARAMETERS "max_watches", "10"))
		SKIP(return, "needs root");
	self->max_watches = max_watches;
	ASSERT_EQ(10, info_of(self->fd).out_max_watches);

	for (int i = 0; i < 10; i++)
		must(!dev_watch(i % 2 ? other : self->fd, self->buffer + i * PAGE, PAGE, 0, NULL));
	EXPECT_EQ(-ENOSPC, dev_watch(dev_open(), self->buffer, PAGE, 0, NULL));

	/* A dead watch has no pins, but takes kernel memory until it is read. */
	map_anon(self->buffer, BUDGET);
	ASSERT_TRUE(eventually(!dev_info(self->fd, "pinned_bytes")));
	EXPECT_EQ(-ENOSPC, dev_watch(self->fd, self->buffer, PAGE, 0, NULL));
	EXPECT_EQ(5, dev_drain(other));
	EXPECT_EQ(0, dev_watch(self->fd, self->buffer, PAGE, 0, NULL));
}

TEST_F(limits, the_overlap_counts_all_opens)
{
	uint32_t most = info_of(self->fd).out_max_overlap;
	char *page = self->buffer + PAGE;
	int other = dev_open();
	uint64_t id = 0;

	ASSERT_TRUE(may_pin((most + 8) * PAGE));
	for (uint32_t i = 0; i < most; i++)
		ASSERT_EQ(0, dev_watch(i % 2 ? other : self->fd, page, PAGE, 0, i ? NULL : &id));

	EXPECT_EQ(-EMLINK, dev_watch(dev_open(), page, PAGE, 0, NULL));
	EXPECT_EQ(-EMLINK, dev_watch(other, page - PAGE, 3 * PAGE, 0, NULL));
	EXPECT_EQ(0, dev_watch(other, page + PAGE, PAGE, 0, NULL));
	ASSERT_EQ(0, dev_unwatch(self->fd, id));
	EXPECT_EQ(0, dev_watch(other, page - PAGE, 3 * PAGE, 0, NULL));
}

/* Mapping one page at many addresses gets round the overlap, as many processes would. */
TEST_F(limits, a_page_cannot_be_pinned_until_its_count_overflows)
{
	int shmem = memfd_create("page", 0), watches = 0, err;
	size_t len = 512 * PAGE;

	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY }))
		SKIP(return, "needs root");
	must(!ftruncate(shmem, PAGE));
	for (char *at = self->buffer; at < self->buffer + len + 600 * PAGE; at += PAGE)
		must(mmap(at, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, shmem, 0) == at);

	/* Each watch adds 2^19 to the count, and the module stops at 2^28. Equal ranges would share pins. */
	do {
		err = dev_watch(self->fd, self->buffer + watches * PAGE, len, 0, NULL);
	} while (!err && ++watches < 600);
	EXPECT_EQ(-EMLINK, err);
	EXPECT_EQ(511, watches);
}

TEST_HARNESS_MAIN
