// SPDX-License-Identifier: GPL-2.0-only
/* The kernel interface, sentence by sentence of <linux/usrcache.h>. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "helpers/harness.h"
#include "helpers/memory.h"

#define LEN (8 * PAGE)
#define TRACING "/sys/kernel/tracing/"

FIXTURE(device) {
	int fd;
	char *buffer;
	const volatile struct usrcache_page *page;
	uint64_t id;
};

FIXTURE_SETUP(device)
{
	self->fd = dev_open();
	self->page = dev_map(self->fd);
	self->buffer = map_anon(NULL, LEN);
	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, LEN, USRCACHE_WATCH_WRITE, &self->id));
}

FIXTURE_TEARDOWN(device)
{
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd) { .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

TEST_F(device, info)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };

	ASSERT_EQ(0, dev_call(self->fd, USRCACHE_IOC_INFO, &info));
	EXPECT_EQ(USRCACHE_INTERFACE_VERSION, info.out_version);
	EXPECT_EQ(read_number(PARAMETERS "max_watches"), info.out_max_watches);
	EXPECT_EQ(read_number(PARAMETERS "max_overlap"), info.out_max_overlap);
	info.flags = 1;
	EXPECT_EQ(-EINVAL, dev_call(self->fd, USRCACHE_IOC_INFO, &info));
	EXPECT_EQ(-ENOTTY, dev_call(self->fd, _IO(USRCACHE_IOC_TYPE, 255), &info));
	EXPECT_EQ(-ENOTTY, dev_call(self->fd, _IOR(USRCACHE_IOC_TYPE, 0, int), &info));
}

/* Returns the count, or a negative errno. */
static int64_t tally(int fd, uint64_t number, uint32_t flags)
{
	struct usrcache_ioc_tally arg = { .size = sizeof(arg), .flags = flags, .number = number };

	return dev_call(fd, USRCACHE_IOC_TALLY, &arg) ?: (int64_t)arg.out_count;
}

TEST_F(device, tallies_outlive_the_open)
{
	const uint64_t last = USRCACHE_TALLIES - 1;
	const int64_t before = tally(self->fd, last, 0), neighbour = tally(self->fd, last - 1, 0);
	const int other = dev_open();

	ASSERT_LE(0, before);
	EXPECT_EQ(before + 1, tally(other, last, USRCACHE_TALLY_ADD));
	close(other);
	EXPECT_EQ(-EINVAL, tally(self->fd, last + 1, USRCACHE_TALLY_ADD));
	EXPECT_EQ(-EINVAL, tally(self->fd, last + (1ULL << 32), USRCACHE_TALLY_ADD));
	EXPECT_EQ(-EINVAL, tally(self->fd, last, USRCACHE_TALLY_ADD | 2));
	EXPECT_EQ(before + 1, tally(self->fd, last, 0));
	EXPECT_EQ(neighbour, tally(self->fd, last - 1, 0));
}

TEST_F(device, struct_sizes)
{
	struct {
		struct usrcache_ioc_watch watch;
		uint64_t later;
	} arg = { { .addr = (uintptr_t)self->buffer, .len = LEN }, 1 };

	arg.watch.size = offsetof(struct usrcache_ioc_watch, open_id) - 1;
	EXPECT_EQ(-EINVAL, dev_call(self->fd, USRCACHE_IOC_WATCH, &arg));
	arg.watch.size = UINT32_MAX;
	EXPECT_EQ(-E2BIG, dev_call(self->fd, USRCACHE_IOC_WATCH, &arg));
	arg.watch.size = sizeof(arg);
	EXPECT_EQ(-E2BIG, dev_call(self->fd, USRCACHE_IOC_WATCH, &arg));
	EXPECT_EQ(-EFAULT, dev_call(self->fd, USRCACHE_IOC_WATCH, NULL));
	EXPECT_EQ(1, dev_info(self->fd, "watches"));

	arg.later = 0;
	EXPECT_EQ(0, dev_call(self->fd, USRCACHE_IOC_WATCH, &arg));
	/* The size that it had in release 1.1.0 */
	arg.watch.size = offsetof(struct usrcache_ioc_watch, open_id);
	arg.watch.open_id = UINT64_MAX;
	EXPECT_EQ(0, dev_call(self->fd, USRCACHE_IOC_WATCH, &arg));
	EXPECT_EQ(3, dev_info(self->fd, "watches"));
}

TEST_F(device, a_watch_for_another_open_is_refused)
{
	struct usrcache_ioc_watch watch = { .size = sizeof(watch), .addr = (uintptr_t)self->buffer, .len = LEN };
	struct usrcache_ioc_info info = { .size = sizeof(info) };
	int fd = dev_open();

	ASSERT_EQ(0, dev_call(fd, USRCACHE_IOC_INFO, &info));
	watch.open_id = info.out_open_id;
	EXPECT_EQ(0, dev_call(fd, USRCACHE_IOC_WATCH, &watch));
	EXPECT_EQ(-EBADF, dev_call(self->fd, USRCACHE_IOC_WATCH, &watch));
	close(fd);
	EXPECT_EQ(-EBADF, dev_call(dev_open(), USRCACHE_IOC_WATCH, &watch));
}

TEST_F(device, bad_ranges_change_nothing)
{
	char *holed = map_anon(NULL, LEN), *read_only = map_anon(NULL, LEN);

	must(!mprotect(read_only, LEN, PROT_READ) && !mprotect(read_only, PAGE, PROT_NONE));
	must(!munmap(holed + LEN / 2, PAGE));

	EXPECT_EQ(-EINVAL, dev_watch(self->fd, self->buffer, 0, 0, NULL));
	EXPECT_EQ(-EINVAL, dev_watch(self->fd, self->buffer + 1, PAGE, 0, NULL));
	EXPECT_EQ(-EINVAL, dev_watch(self->fd, self->buffer, PAGE + 1, 0, NULL));
	EXPECT_EQ(-EINVAL, dev_watch(self->fd, self->buffer, -PAGE, 0, NULL));
	EXPECT_EQ(-EINVAL, dev_watch(self->fd, self->buffer, PAGE, 1U << 31, NULL));
	EXPECT_EQ(-EFAULT, dev_watch(self->fd, NULL, PAGE, 0, NULL));
	EXPECT_EQ(-EFAULT, dev_watch(self->fd, (void *)(-2 * PAGE), PAGE, 0, NULL));
	EXPECT_EQ(-EFAULT, dev_watch(self->fd, holed, LEN, 0, NULL));
	EXPECT_EQ(-EACCES, dev_watch(self->fd, read_only, PAGE, 0, NULL));
	EXPECT_EQ(-EACCES, dev_watch(self->fd, read_only + PAGE, PAGE, USRCACHE_WATCH_WRITE, NULL));
	EXPECT_EQ(-EOPNOTSUPP, dev_watch(self->fd, (void *)self->page, PAGE, 0, NULL));
	EXPECT_EQ(1, dev_info(self->fd, "watches"));
	EXPECT_EQ(LEN, dev_info(self->fd, "pinned_bytes"));
}

TEST_F(device, no_write_pin_of_a_disk_file)
{
	struct memory m = {};

	disk_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	EXPECT_EQ(-EOPNOTSUPP, dev_watch(self->fd, m.addr, m.len, USRCACHE_WATCH_WRITE, NULL));
	EXPECT_EQ(0, dev_watch(self->fd, m.addr, m.len, 0, NULL));
}

TEST_F(device, page_is_read_only)
{
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, self->fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, self->fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_SHARED, self->fd, PAGE));

	self->fd = open(USRCACHE_DEVICE, O_RDWR);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, self->fd, 0));
	EXPECT_EQ(-1, mprotect((void *)dev_map(self->fd), PAGE, PROT_READ | PROT_WRITE));
}

TEST_F(device, unmap_is_reported_once)
{
	uint64_t changes = self->page->changes;
	struct usrcache_death deaths[2];

	EXPECT_FALSE(is_readable(self->fd));
	must(!munmap(self->buffer + PAGE, PAGE) && !munmap(self->buffer + 3 * PAGE, PAGE));
	EXPECT_NE(changes, self->page->changes);
	EXPECT_TRUE(is_readable(self->fd));

	/* Neither a short buffer nor a bad one loses it. */
	EXPECT_EQ(-1, read(self->fd, deaths, sizeof(*deaths) - 1));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(-1, read(self->fd, (void *)self->page, sizeof(deaths)));
	EXPECT_EQ(EFAULT, errno);

	ASSERT_EQ(sizeof(*deaths), read(self->fd, deaths, sizeof(deaths)));
	EXPECT_EQ(self->id, deaths->id);
	EXPECT_EQ((uintptr_t)self->buffer, deaths->cookie);
	EXPECT_EQ(USRCACHE_CAUSE_UNMAPPED, deaths->cause);
	EXPECT_FALSE(is_readable(self->fd));
	EXPECT_EQ(0, dev_drain(self->fd));
	EXPECT_EQ(-ENOENT, dev_unwatch(self->fd, self->id));
	EXPECT_EQ(0, dev_info(self->fd, "watches"));
	EXPECT_EQ(1, dev_info(self->fd, "invalidations"));
}

static void *drop_soon(void *buffer)
{
	usleep(50000);
	must(!madvise(buffer, PAGE, MADV_FREE));
	usleep(50000);
	must(!madvise(buffer, PAGE, MADV_DONTNEED));
	return NULL;
}

TEST_F(device, blocking_read_waits_for_a_death)
{
	struct usrcache_death death;
	pthread_t thread;

	must(!fcntl(self->fd, F_SETFL, 0) && !pthread_create(&thread, NULL, drop_soon, self->buffer));
	ASSERT_EQ(sizeof(death), read(self->fd, &death, sizeof(death)));
	EXPECT_EQ(USRCACHE_CAUSE_REPLACED, death.cause);
	pthread_join(thread, NULL);
}

/* Where the next write could replace the pages, they have to be looked at again. */
TEST_F(device, protection_moves_the_counter_only_on_older_kernels)
{
	uint64_t changes = self->page->changes;

	must(!mprotect(self->buffer, LEN, PROT_NONE));
	EXPECT_EQ(cow_can_take_pinned_pages(), self->page->changes != changes);
	EXPECT_EQ(0, dev_drain(self->fd));
}

static void *keep_freeing(void *buffer)
{
	for (int i = 0; i < 3000; i++) {
		fill(buffer, PAGE, i);
		must(!madvise(buffer, LEN, MADV_FREE));
	}
	return NULL;
}

TEST_F(device, storm_of_harmless_events_kills_nothing)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, keep_freeing, self->buffer));
	while (pthread_tryjoin_np(thread, NULL))
		ASSERT_EQ(0, dev_drain(self->fd));
	EXPECT_LE(3000, self->page->changes);
	EXPECT_EQ(0, dev_drain(self->fd));
}

TEST_F(device, unwatch_withdraws_a_death_and_spares_the_heir)
{
	uint64_t heir;

	must(!madvise(self->buffer, LEN, MADV_DONTNEED));
	EXPECT_EQ(0, dev_unwatch(self->fd, self->id));
	EXPECT_EQ(0, dev_drain(self->fd));

	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, LEN, 0, &heir));
	EXPECT_EQ(-ENOENT, dev_unwatch(self->fd, self->id));
	EXPECT_EQ(-ENOENT, dev_unwatch(self->fd, 0));
	EXPECT_EQ(0, dev_unwatch(self->fd, heir));
	EXPECT_EQ(0, dev_info(self->fd, "pinned_bytes"));
}

TEST_F(device, dead_pages_are_unpinned_without_a_read)
{
	char *other = map_anon(NULL, LEN);

	ASSERT_EQ(0, dev_watch(self->fd, other, LEN, 0, NULL));
	must(!munmap(self->buffer, PAGE) && !madvise(other, PAGE, MADV_DONTNEED));
	EXPECT_TRUE(eventually(dev_info(self->fd, "pinned_bytes") == 0));
	EXPECT_EQ(2, dev_drain(self->fd));
}

TEST_F(device, comparing_takes_no_huge_page)
{
	struct memory m = {};
	long free_pages;

	hugetlb_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	free_pages = read_field("/proc/meminfo", "HugePages_Free:");
	ASSERT_EQ(0, dev_watch(self->fd, m.addr, m.len, 0, NULL));
	if (madvise(m.addr, m.page, MADV_DONTNEED)) {
		must(errno == EINVAL);
		SKIP(return, "needs MADV_DONTNEED of hugetlb");
	}
	EXPECT_EQ(1, dev_drain(self->fd));
	EXPECT_EQ(free_pages, read_field("/proc/meminfo", "HugePages_Free:"));
}

static bool is_refused(int fd, char *buffer, uint64_t id)
{
	return dev_watch(fd, buffer, PAGE, 0, NULL) == -EPERM && dev_unwatch(fd, id) == -EPERM &&
	       dev_drain(fd) == -EPERM &&
	       mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED && errno == EPERM;
}

TEST_F(device, child_reaches_nothing)
{
	unsigned char resident;

	must(madvise((void *)self->page, PAGE, MADV_DOFORK));
	EXPECT_EQ(0, in_child(_exit(!is_refused(self->fd, self->buffer, self->id))));
	EXPECT_EQ(0, in_child(_exit(!mincore((void *)self->page, PAGE, &resident))));
	EXPECT_EQ(0, in_child(munmap(self->buffer, LEN)));
	EXPECT_EQ(0, dev_drain(self->fd));
	EXPECT_EQ(LEN, dev_info(self->fd, "pinned_bytes"));
}

/* Has a child make a live watch and a dead one, and takes its descriptor. */
static int descriptor_of_child(pid_t *child, int *go, void (*end)(void))
{
	char control[CMSG_SPACE(sizeof(int))] = {};
	uint64_t id = 0;
	struct iovec data = { &id, sizeof(id) };
	struct msghdr message = {
		.msg_iov = &data, .msg_iovlen = 1,
		.msg_control = control, .msg_controllen = sizeof(control),
	};
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	int pair[2], fd;

	must(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	*child = fork();
	if (!*child) {
		char *buffer = map_anon(NULL, 2 * LEN);

		fd = dev_open();
		must(!dev_watch(fd, buffer, LEN, 0, &id) && !dev_watch(fd, buffer + LEN, LEN, 0, &id));
		must(!munmap(buffer, LEN) && eventually(dev_info(fd, "pinned_bytes") == LEN));
		*rights = (struct cmsghdr) { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
		must(sendmsg(pair[1], &message, 0) > 0 && read(pair[1], &id, 1) == 1);
		end();
	}
	must(recvmsg(pair[0], &message, 0) > 0);
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	*go = pair[0];
	must(is_refused(fd, map_anon(NULL, PAGE), id));
	return fd;
}

static void end_by_exit(void)
{
	_exit(0);
}

static void end_by_kill(void)
{
	raise(SIGKILL);
}

static void end_by_exec(void)
{
	execlp("sleep", "sleep", "1000", NULL);
	abort();
}

TEST(passed_descriptor_keeps_nothing_of_an_ended_owner)
{
	void (*const ends[])(void) = { end_by_exit, end_by_kill, end_by_exec };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		pid_t child;
		int go, fd = descriptor_of_child(&child, &go, ends[i]);

		EXPECT_EQ(child, dev_info(fd, "owner"));
		EXPECT_EQ(2, dev_info(fd, "watches"));
		must(write(go, "", 1) == 1);
		EXPECT_TRUE(eventually(dev_info(fd, "watches") == 0));
		EXPECT_EQ(0, dev_info(fd, "pinned_bytes"));
		kill(child, SIGKILL);
		wait_for(child);
	}
}

/* Totals are the whole machine's, so this wants no other user of the module. */
TEST(totals_follow_close_and_exit)
{
	char *buffer = map_anon(NULL, LEN);
	int fd, gate[2];
	pid_t child;

	if (!eventually(read_number(SYSFS "opens") == 0))
		SKIP(return, "needs the module to itself");
	fd = dev_open();
	ASSERT_EQ(0, dev_watch(fd, buffer, LEN, 0, NULL));
	EXPECT_EQ(1, read_number(SYSFS "opens"));
	EXPECT_EQ(1, read_number(SYSFS "watches"));
	EXPECT_EQ(LEN, read_number(SYSFS "pinned_bytes"));

	/* The last close is a child's, while the owner lives. */
	must(!pipe(gate));
	child = fork();
	if (!child) {
		must(!dev_watch(dev_open(), buffer, LEN, 0, NULL) && read(gate[0], gate, 1) == 1);
		raise(SIGKILL);
	}
	close(fd);
	must(write(gate[1], "", 1) == 1);
	wait_for(child);
	EXPECT_TRUE(eventually(read_number(SYSFS "opens") == 0));
	EXPECT_EQ(0, read_number(SYSFS "watches"));
	EXPECT_EQ(0, read_number(SYSFS "pinned_bytes"));
}

TEST_F(device, tracepoints)
{
	static const char *const wanted[] = {
		"usrcache_watch:", "usrcache_event:", "verdict=different", "usrcache_death:",
		"usrcache_unwatch:",
	};
	static char trace[1 << 16];
	int fd;

	if (!write_text(TRACING "events/usrcache/enable", "1"))
		SKIP(return, "needs root");
	must(!dev_watch(self->fd, self->buffer, LEN, 0, NULL));
	must(!madvise(self->buffer, LEN, MADV_DONTNEED) && dev_drain(self->fd) == 2);
	must(write_text(TRACING "events/usrcache/enable", "0"));

	fd = open(TRACING "trace_pipe", O_RDONLY | O_NONBLOCK);
	while (read(fd, trace + strlen(trace), sizeof(trace) - 1 - strlen(trace)) > 0)
		;
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		EXPECT_NE(NULL, strstr(trace, wanted[i]));
}

TEST_HARNESS_MAIN
