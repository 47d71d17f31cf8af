// SPDX-License-Identifier: GPL-2.0-only
/* Several caches and a peer in one process: one open of the device, and one budget. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <usrcache/peer.h>

#include "helpers/harness.h"
#include "helpers/util.h"
#include "tests/fake.h"

#define LEN (4 * PAGE)
#define ROOM 8
#define MAX_FD 64

#define MIB (1UL << 20)
#define JOB "/sys/fs/cgroup/usrcache-job"
#define JOB_BYTES (32 * MIB)

FIXTURE(clients) {
	struct fake fakes[2];
	struct usrcache *caches[2];
	struct usrcache_peer *peer;
	char *memory;
};

#define BUFFER(n) (self->memory + (n) * LEN)
#define TOUCH(cache, n) ASSERT_EQ(0, touch(self->caches[cache], BUFFER(n), LEN, 0))
#define CACHED(cache, n) is_cached(self->caches[cache], BUFFER(n), LEN, 0)
#define THEIR(call) ((__typeof__(&(call)))dlsym(library, #call))
#define STAT(cache, name) (stats_of(self->caches[cache]).name)

static struct usrcache *make_cache(struct fake *fake, unsigned int flags)
{
	struct usrcache_attr attr = fake_attr(fake);
	struct usrcache *cache;

	attr.monitor = USRCACHE_MONITOR_KERNEL;
	attr.flags = flags;
	must(!usrcache_create(&attr, &cache));
	return cache;
}

FIXTURE_SETUP(clients)
{
	const struct usrcache_peer_attr attr = {
		.size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL, .max_bytes = SIZE_MAX
	};

	self->caches[0] = make_cache(&self->fakes[0], 0);
	self->caches[1] = make_cache(&self->fakes[1], USRCACHE_DEFER_DEREG);
	ASSERT_EQ(0, usrcache_peer_create(&attr, &self->peer));
	self->memory = map_anon(NULL, 200 * LEN);
}

FIXTURE_TEARDOWN(clients)
{
	EXPECT_EQ(0, usrcache_peer_destroy(self->peer));
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(0, usrcache_destroy(self->caches[i]));
		EXPECT_EQ(0, fake_live(&self->fakes[i]));
	}
}

/* Counts the descriptors of the device, and gives the lowest. */
static int count_opens(int *lowest)
{
	struct stat device, file;
	int count = 0;

	must(!stat(USRCACHE_DEVICE, &device));
	for (int fd = MAX_FD; fd--;) {
		if (!fstat(fd, &file) && S_ISCHR(file.st_mode) && file.st_rdev == device.st_rdev) {
			*lowest = fd;
			count++;
		}
	}
	return count;
}

static int the_open(void)
{
	int fd = -1;

	must(count_opens(&fd));
	return fd;
}

TEST_F(clients, share_one_open_until_the_last_has_gone)
{
	int fd;

	TOUCH(0, 0);
	TOUCH(1, 1);
	ASSERT_EQ(1, count_opens(&fd));
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(2 - i, dev_info(fd, "watches"));
		EXPECT_EQ(0, usrcache_destroy(self->caches[i]));
		self->caches[i] = NULL;
	}
	EXPECT_EQ(0, dev_info(fd, "watches"));
	EXPECT_EQ(0, usrcache_peer_destroy(self->peer));
	self->peer = NULL;
	EXPECT_EQ(0, count_opens(&fd));
}

TEST_F(clients, a_death_reaches_its_cache_whoever_reads_it)
{
	const size_t many = 700;
	char *pages = map_anon(NULL, many * PAGE);

	for (size_t i = 0; i < many; i++)
		must(!touch(self->caches[1], pages + i * PAGE, PAGE, 0));
	TOUCH(0, 0);
	TOUCH(1, 0);
	TOUCH(1, 1);
	map_anon(pages, many * PAGE);
	map_anon(BUFFER(0), LEN);

	EXPECT_FALSE(CACHED(0, 0));
	EXPECT_FALSE(CACHED(1, 0));
	EXPECT_TRUE(CACHED(1, 1));
	EXPECT_EQ(many + 1, STAT(1, invalidations));
}

TEST_F(clients, a_hit_releases_the_freed_memory_of_a_quiet_cache)
{
	const struct usrcache_reg *reg;
	struct usrcache *busy;
	struct fake fake;

	busy = make_cache(&fake, USRCACHE_DEFER_DEREG);
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, touch(busy, BUFFER(100), LEN, 0));
	ASSERT_EQ(0, usrcache_get(busy, BUFFER(100), LEN, 0, &reg));
	for (int i = 0; i < 40; i++) {
		TOUCH(0, i);
		TOUCH(1, i);
	}
	must(!munmap(BUFFER(0), 40 * LEN));

	/* This put may run no callback, and must not make the next get forget to. */
	usrcache_put(busy, reg);
	EXPECT_EQ(40, fake_live(&self->fakes[0]));
	ASSERT_EQ(0, touch(busy, BUFFER(100), LEN, 0));
	EXPECT_EQ(0, fake_live(&self->fakes[0]));
	EXPECT_EQ(40, fake_live(&self->fakes[1]));
	EXPECT_EQ(0, usrcache_destroy(busy));
}

TEST_F(clients, a_descriptor_is_readable_for_its_own_cache_alone)
{
	struct pollfd waits[2] = { { .events = POLLIN }, { .events = POLLIN } };

	/* Splitting a mapping that has room for a huge page would make the neighbours suspects. */
	must(!mprotect(BUFFER(4), LEN, PROT_NONE));
	for (int i = 0; i < 2; i++) {
		TOUCH(i, i);
		TOUCH(i, 2 + i);
	}
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, usrcache_fd(self->caches[i], &waits[i].fd));
	EXPECT_EQ(0, poll(waits, 2, 0));

	for (int i = 0; i < 2; i++) {
		EXPECT_TRUE(CACHED(i, i));
		map_anon(BUFFER(i), LEN);
		EXPECT_EQ(1, poll(waits, 2, 0));
		EXPECT_EQ(0, usrcache_progress(self->caches[!i]));
		EXPECT_EQ(1, poll(&waits[i], 1, 0));
		EXPECT_EQ(0, usrcache_progress(self->caches[i]));
		EXPECT_EQ(0, poll(waits, 2, 0));
		EXPECT_FALSE(CACHED(i, i));
		EXPECT_TRUE(CACHED(i, 2 + i));
	}
}

static int ask_for_descriptor(struct fake *fake, const struct usrcache_request *what)
{
	int fd;

	return usrcache_fd(fake->cache, &fd);
}

TEST_F(clients, asking_for_a_descriptor_loses_no_death)
{
	TOUCH(0, 0);
	TOUCH(0, 1);
	map_anon(BUFFER(0), LEN);
	self->fakes[0].cache = self->caches[0];
	self->fakes[0].on_reg = ask_for_descriptor;
	/* The watch for this one exists before the call, and its entry only afterwards. */
	TOUCH(0, 2);

	EXPECT_FALSE(CACHED(0, 0));
	for (int i = 1; i <= 2; i++) {
		EXPECT_TRUE(CACHED(0, i));
		map_anon(BUFFER(i), LEN);
		EXPECT_FALSE(CACHED(0, i));
	}
	EXPECT_EQ(0, dev_info(the_open(), "watches"));
}

TEST_F(clients, a_large_dead_watch_is_left_to_the_last_put)
{
	char *pool = map_anon(NULL, 2 * MIB);
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_get(self->caches[0], pool, 2 * MIB, 0, &reg));
	map_anon(pool, 2 * MIB);
	EXPECT_FALSE(is_cached(self->caches[0], pool, PAGE, 0));
	EXPECT_EQ(1, dev_info(the_open(), "watches"));
	usrcache_put(self->caches[0], reg);
	EXPECT_EQ(0, dev_info(the_open(), "watches"));
	EXPECT_EQ(0, dev_info(the_open(), "pinned_bytes"));
}

TEST_F(clients, no_watch_is_made_through_an_open_that_replaced_ours)
{
	int fd = the_open();

	must(dup2(dev_open(), fd) == fd);
	TOUCH(0, 0);
	EXPECT_EQ(0, dev_info(fd, "watches"));
	EXPECT_FALSE(CACHED(0, 0));
}

TEST_F(clients, no_death_is_read_from_another_open_of_the_librarys)
{
	int shared = the_open(), own;

	TOUCH(0, 0);
	ASSERT_EQ(0, usrcache_fd(self->caches[1], &own));
	close(shared);
	must(dup2(the_open(), shared) == shared);
	map_anon(BUFFER(0), LEN);
	EXPECT_FALSE(CACHED(0, 0));
}

static int export(struct usrcache_peer *peer, char *buffer, struct usrcache_token *token)
{
	return usrcache_peer_export(peer, buffer, LEN, USRCACHE_PEER_READ, token);
}

TEST_F(clients, idle_watches_give_way_with_no_callback)
{
	const struct usrcache_reg *held[ROOM];
	struct usrcache_token tokens[ROOM + 1];

	limit_memlock(ROOM * LEN);
	for (int i = 0; i < ROOM; i++)
		TOUCH(i % 2, i);

	/* The peer takes the whole budget from both caches, and then cannot have more. */
	for (int i = 0; i < ROOM; i++)
		ASSERT_EQ(0, export(self->peer, BUFFER(10 + i), &tokens[i]));
	EXPECT_EQ(-ENOMEM, export(self->peer, BUFFER(20), &tokens[ROOM]));
	EXPECT_EQ(0, self->fakes[0].deregs + self->fakes[1].deregs);

	/* What has lost its watch must never be a hit. */
	map_anon(BUFFER(0), ROOM * LEN);
	for (int i = 0; i < ROOM; i++)
		EXPECT_FALSE(CACHED(i % 2, i));
	EXPECT_EQ(0, fake_live(&self->fakes[0]) + fake_live(&self->fakes[1]));

	/* A cache takes it back, all but the export that still stands. */
	for (int i = 1; i < ROOM; i++)
		ASSERT_EQ(0, usrcache_peer_revoke(self->peer, &tokens[i]));
	for (int i = 0; i < ROOM; i++)
		ASSERT_EQ(0, usrcache_get(self->caches[0], BUFFER(30 + i), LEN, 0, &held[i]));
	EXPECT_EQ(1, STAT(0, uncached));
	EXPECT_EQ(0, usrcache_peer_read(self->peer, &tokens[0], 0, BUFFER(50), LEN));
	for (int i = 0; i < ROOM; i++)
		usrcache_put(self->caches[0], held[i]);
}

/* The limit is on the parent of the process's own cgroup. */
static void fill_a_cgroup(char *memory)
{
	struct fake fake;
	struct usrcache_attr attr = fake_attr(&fake);
	struct usrcache_peer *peer;
	struct usrcache *cache;

	must(write_text(JOB "/step/cgroup.procs", "0"));
	attr.monitor = USRCACHE_MONITOR_KERNEL;
	attr.max_bytes = 0;
	must(!usrcache_create(&attr, &cache) && !usrcache_peer_create(NULL, &peer));
	for (size_t at = 0; at < JOB_BYTES / 2; at += 2 * MIB) {
		struct usrcache_token token;

		must(!touch(cache, memory + at, MIB, 0));
		must(!usrcache_peer_export(peer, memory + at + MIB, MIB, USRCACHE_PEER_READ, &token));
		must(!usrcache_peer_revoke(peer, &token));
	}
	must(!stats_of(cache).uncached && stats_of(cache).bytes);
	must(dev_info(the_open(), "pinned_bytes") == JOB_BYTES / 4);
}

TEST(a_cache_and_a_peer_keep_a_quarter_of_the_cgroup_between_them)
{
	char bytes[32];

	if (geteuid() || !write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"))
		SKIP(return, "needs root, and version 2 of cgroups");
	snprintf(bytes, sizeof(bytes), "%lu", JOB_BYTES);
	must(!mkdir(JOB, 0755) && !mkdir(JOB "/step", 0755) && write_text(JOB "/memory.max", bytes));
	EXPECT_EQ(0, in_child(fill_a_cgroup(map_anon(NULL, JOB_BYTES / 2))));
	must(eventually(!rmdir(JOB "/step")) && eventually(!rmdir(JOB)));
}

TEST_F(clients, a_fork_leaves_only_the_held_and_the_shared)
{
	const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
	struct usrcache_token tokens[3];
	const struct usrcache_reg *held;

	must(mmap(BUFFER(0), LEN, PROT_READ | PROT_WRITE, flags, -1, 0) == BUFFER(0));
	/* Its second half is private. */
	ASSERT_EQ(0, touch(self->caches[0], BUFFER(0) + LEN / 2, LEN, USRCACHE_REMOTE_READ | 64));
	for (int i = 0; i < 3; i++) {
		TOUCH(0, i);
		TOUCH(1, i);
		ASSERT_EQ(0, export(self->peer, BUFFER(i), &tokens[i]));
		ASSERT_EQ(0, i < 2 ? usrcache_peer_revoke(self->peer, &tokens[i]) : 0);
	}
	ASSERT_EQ(0, usrcache_get(self->caches[0], BUFFER(2), LEN, 0, &held));

	EXPECT_EQ(0, in_child());
	/* Each client has the shared buffer, and two of them hold another. */
	EXPECT_EQ(5, dev_info(the_open(), "watches"));
	EXPECT_EQ(2, fake_live(&self->fakes[0]));
	EXPECT_EQ(0, self->fakes[1].deregs);
	usrcache_put(self->caches[0], held);
	EXPECT_TRUE(CACHED(0, 0) && CACHED(1, 0) && CACHED(0, 2));
	EXPECT_EQ(0, usrcache_peer_read(self->peer, &tokens[2], 0, BUFFER(50), LEN));
}

TEST_F(clients, a_fork_reaches_another_copy_of_the_library)
{
	void *library = dlopen("$ORIGIN/libusrcache.so.1", RTLD_NOW);
	const struct usrcache_reg *reg;
	struct usrcache *theirs;
	struct fake fake;
	struct usrcache_attr attr = fake_attr(&fake);

	ASSERT_NE(NULL, library);
	ASSERT_EQ(0, THEIR(usrcache_create)(&attr, &theirs));
	ASSERT_EQ(0, THEIR(usrcache_get)(theirs, BUFFER(0), LEN, 0, &reg));
	THEIR(usrcache_put)(theirs, reg);
	TOUCH(0, 0);
	EXPECT_EQ(0, in_child(must(fake.deregs && self->fakes[0].deregs)));
}

/* Gives the library's number to a pipe's read end, and returns the other end. */
static int replace_with_pipe(int fd)
{
	int ends[2];

	must(!pipe2(ends, O_NONBLOCK) && dup2(ends[0], fd) == fd && !close(ends[0]));
	return ends[1];
}

TEST_F(clients, an_empty_pipe_takes_the_number)
{
	TOUCH(0, 0);
	TOUCH(1, 1);
	replace_with_pipe(the_open());
	map_anon(BUFFER(0), 2 * LEN);
	for (int i = 0; i < 2; i++) {
		EXPECT_FALSE(CACHED(i, i));
		TOUCH(i, i);
		EXPECT_EQ(USRCACHE_MONITOR_NONE, STAT(i, monitor));
	}
}

TEST_F(clients, a_full_pipe_takes_the_number)
{
	struct usrcache_death deaths[4] = {};
	int fd = the_open(), queued = 0;
	struct usrcache_token token;

	TOUCH(0, 0);
	must(write(replace_with_pipe(fd), deaths, sizeof(deaths)) == sizeof(deaths));
	map_anon(BUFFER(0), LEN);
	EXPECT_FALSE(CACHED(0, 0));
	EXPECT_EQ(-EBADF, export(self->peer, BUFFER(1), &token));

	EXPECT_EQ(0, usrcache_peer_destroy(self->peer));
	self->peer = NULL;
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(0, usrcache_destroy(self->caches[i]));
		self->caches[i] = NULL;
	}
	EXPECT_EQ(0, ioctl(fd, FIONREAD, &queued));
	EXPECT_EQ(sizeof(deaths), queued);
}

TEST_F(clients, the_programs_own_open_takes_the_number)
{
	int fd = the_open();

	TOUCH(0, 0);
	must(!close(fd) && dev_open() == fd && !dev_watch(fd, BUFFER(0), LEN, 0, NULL));
	TOUCH(0, 1);
	map_anon(BUFFER(0), 2 * LEN);
	EXPECT_FALSE(CACHED(0, 0) || CACHED(0, 1));
	EXPECT_EQ(1, dev_drain(fd));
}

TEST_F(clients, another_copy_of_the_library_opens_the_device_next)
{
	void *library = dlopen("$ORIGIN/libusrcache.so.1", RTLD_NOW);
	struct usrcache *theirs;
	struct usrcache_attr attr;
	struct fake fake;

	ASSERT_NE(NULL, library);
	attr = fake_attr(&fake);
	attr.monitor = USRCACHE_MONITOR_KERNEL;
	TOUCH(0, 0);
	must(!close(the_open()));
	ASSERT_EQ(0, THEIR(usrcache_create)(&attr, &theirs));
	map_anon(BUFFER(0), LEN);
	EXPECT_FALSE(CACHED(0, 0));
}

TEST_F(clients, a_new_cache_opens_the_device_again_and_has_the_whole_budget)
{
	struct usrcache_token token;
	struct usrcache *fresh;
	struct fake fake;

	limit_memlock(2 * LEN);
	TOUCH(0, 0);
	ASSERT_EQ(0, export(self->peer, BUFFER(1), &token));
	must(!close(the_open()));

	fresh = make_cache(&fake, 0);
	ASSERT_EQ(0, touch(fresh, BUFFER(2), 2 * LEN, 0));
	EXPECT_TRUE(is_cached(fresh, BUFFER(2), 2 * LEN, 0));
	EXPECT_FALSE(CACHED(0, 0));
	EXPECT_EQ(-EBADF, usrcache_peer_revoke(self->peer, &token));
	map_anon(BUFFER(2), LEN);
	EXPECT_FALSE(is_cached(fresh, BUFFER(2), 2 * LEN, 0));
	EXPECT_EQ(0, usrcache_destroy(fresh));
}

static void *churn(void *cache)
{
	char *buffers = map_anon(NULL, 6 * LEN);
	long stale = 0;
	int fd;

	for (int i = 0; i < 300; i++) {
		char *buffer = buffers + i % 6 * LEN;

		must(!touch(cache, buffer, LEN, 0));
		if (i == 150)
			must(!usrcache_fd(cache, &fd));
		if (i % 5)
			continue;
		must(!madvise(buffer, PAGE, MADV_DONTNEED));
		stale += is_cached(cache, buffer, LEN, 0);
	}
	return (void *)stale;
}

TEST_F(clients, threads_compete_for_the_budget_and_for_the_deaths)
{
	pthread_t threads[4];
	void *stale;

	limit_memlock(2 * ROOM * LEN);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		must(!pthread_create(&threads[i], NULL, churn, self->caches[i % 2]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &stale);
		EXPECT_EQ(NULL, stale);
	}
	EXPECT_EQ(0, STAT(0, uncached) + STAT(1, uncached));
}

TEST_HARNESS_MAIN
