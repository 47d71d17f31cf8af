// SPDX-License-Identifier: GPL-2.0-only
/* Watches that are kept after their death: who unpins them, and by when. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "helpers/harness.h"
#include "helpers/memory.h"

#define LEN (2UL << 20)
#define KEEP (USRCACHE_WATCH_WRITE | USRCACHE_WATCH_KEEP)

FIXTURE(keep) {
	int fd;
	char *buffer;
};

FIXTURE_SETUP(keep)
{
	self->fd = dev_open();
	self->buffer = map_anon(NULL, LEN);
}

FIXTURE_TEARDOWN(keep)
{
}

/* Makes a kept watch, kills it, and reads its death. */
static uint64_t dead_watch(int fd, char *buffer, size_t len)
{
	uint64_t id;

	must(!dev_watch(fd, buffer, len, KEEP, &id));
	map_anon(buffer, PAGE);
	must(dev_drain(fd) == 1);
	return id;
}

TEST_F(keep, it_is_reported_once_and_lasts_until_it_is_removed)
{
	uint64_t id = dead_watch(self->fd, self->buffer, LEN);

	map_anon(self->buffer, LEN);
	EXPECT_EQ(0, poll(&(struct pollfd) { .fd = self->fd, .events = POLLIN }, 1, 0));
	EXPECT_EQ(0, dev_drain(self->fd));
	EXPECT_EQ(1, dev_info(self->fd, "watches"));
	EXPECT_EQ(0, dev_unwatch(self->fd, id));
	EXPECT_EQ(0, dev_info(self->fd, "watches"));
	EXPECT_EQ(-ENOENT, dev_unwatch(self->fd, id));
}

/* The worker may get there before we look, so @info is open already. */
static bool is_pinned_after_the_read(int fd, int info, char *buffer)
{
	uint64_t id = dead_watch(fd, buffer, PAGE);
	char text[1024] = "";
	const char *line;

	must(pread(info, text, sizeof(text) - 1, 0) > 0 && !dev_unwatch(fd, id));
	line = strstr(text, "pinned_bytes:");
	must(line);
	return strtol(line + strlen("pinned_bytes:"), NULL, 10);
}

TEST_F(keep, read_does_not_unpin_it)
{
	char path[64];
	int info;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", self->fd);
	info = open(path, O_RDONLY | O_CLOEXEC);
	EXPECT_TRUE(eventually(is_pinned_after_the_read(self->fd, info, self->buffer)));
}

TEST_F(keep, the_worker_unpins_it_whether_or_not_it_was_read)
{
	for (int i = 0; i < 3; i++)
		dead_watch(self->fd, self->buffer, LEN / 2);
	EXPECT_TRUE(eventually(!dev_info(self->fd, "pinned_bytes")));

	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, LEN, KEEP, NULL));
	map_anon(self->buffer, LEN);
	EXPECT_TRUE(eventually(!dev_info(self->fd, "pinned_bytes")));
	EXPECT_EQ(1, dev_drain(self->fd));
}

TEST_F(keep, its_pins_neither_exceed_the_memlock_limit_nor_keep_a_watch_out)
{
	const int fds[] = { self->fd, dev_open() };

	limit_memlock(4 * PAGE);
	for (int i = 0; i < 50; i++) {
		dead_watch(fds[i % 2], self->buffer, 4 * PAGE);
		ASSERT_EQ(0, dev_info(fds[!(i % 2)], "pinned_bytes"));
	}
	ASSERT_EQ(0, dev_watch(self->fd, self->buffer, 4 * PAGE, KEEP, NULL));
	EXPECT_EQ(-EDQUOT, dev_watch(self->fd, self->buffer, PAGE, KEEP, NULL));
}

/* Root can pin so much that a test has time to act while the worker unpins it. */
static size_t long_len(void)
{
	return may_pin(64 * LEN + PAGE) ? 64 * LEN : LEN;
}

static char *map_small_pages(size_t len)
{
	char *buffer = map_anon(NULL, len);

	madvise(buffer, len, MADV_NOHUGEPAGE);
	return buffer;
}

/* Nobody reads these, and one open's worker finds the other's at work. */
TEST_F(keep, every_open_has_its_pins_released)
{
	const size_t len = long_len();
	char *buffer = map_small_pages(len);
	int other = dev_open();

	ASSERT_EQ(0, dev_watch(self->fd, buffer, len, KEEP, NULL));
	ASSERT_EQ(0, dev_watch(other, buffer, PAGE, KEEP, NULL));
	map_anon(buffer, PAGE);
	EXPECT_TRUE(eventually(!dev_info(self->fd, "pinned_bytes") && !dev_info(other, "pinned_bytes")));
}

/* The worker unpins in order, so once the short watch has gone, it is at work on the long one. */
TEST_F(keep, removal_and_close_wait_for_the_worker)
{
	const size_t len = long_len();
	char *buffer = map_small_pages(len);

	for (int i = 0; i < 8; i++) {
		int other = dev_open();
		uint64_t id;

		ASSERT_EQ(0, dev_watch(other, buffer, len, KEEP, &id));
		dead_watch(self->fd, self->buffer, PAGE);
		map_anon(buffer, PAGE);
		ASSERT_EQ(1, dev_drain(other));
		while (dev_info(self->fd, "pinned_bytes"))
			;
		if (i % 2) {
			ASSERT_EQ(0, dev_unwatch(other, id));
			ASSERT_EQ(0, dev_info(other, "pinned_bytes"));
		}
		close(other);
	}
}

TEST_F(keep, a_hugetlb_twin_is_unpinned_by_the_read)
{
	struct memory huge = {};

	hugetlb_memory(&huge);
	if (huge.missing)
		SKIP(return, "needs %s", huge.missing);
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, dev_watch(self->fd, huge.addr, LEN, KEEP, NULL));
	must(!munmap(huge.addr, HUGE_PAGE));
	ASSERT_EQ(2, dev_drain(self->fd));
	EXPECT_EQ(0, dev_info(self->fd, "pinned_bytes"));
}

TEST_HARNESS_MAIN
