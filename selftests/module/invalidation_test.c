// SPDX-License-Identifier: GPL-2.0-only
/*
 * Only an invalidation that overlaps a watch may delay work on it, and then only until
 * that one ends. Work is judged by the invalidations that it outlasts, not by the clock.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "core/util.h"
#include "helpers/harness.h"
#include "helpers/util.h"

/* More than the module has records for without allocating. */
#define THREADS 6
#define AREA (1024UL << 20)
#define STEPS 40

/* Work that is not starved is done long before they have made this many calls. */
#define MAX_ROUNDS (STEPS * 250)

FIXTURE(storm) {
	pthread_t threads[THREADS];
	char *areas[THREADS];
	int started;
	long rounds;
	bool stop;

	int fd;
};

static void *keep_invalidating(void *arg)
{
	FIXTURE_DATA(storm) *self = arg;
	char *area = self->areas[__atomic_fetch_add(&self->started, 1, __ATOMIC_RELAXED)];

	while (!READ_ONCE(self->stop) &&
	       __atomic_add_fetch(&self->rounds, 1, __ATOMIC_RELAXED) < MAX_ROUNDS)
		must(!madvise(area, AREA, MADV_FREE));
	return NULL;
}

/* Page tables with next to nothing in them: cheap to make, and slow to walk. */
static char *sparse_area(void)
{
	char *area = mmap(NULL, AREA, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	must(area != MAP_FAILED);
	madvise(area, AREA, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < AREA; offset += HUGE_PAGE)
		area[offset] = 1;
	return area;
}

FIXTURE_SETUP(storm)
{
	self->fd = dev_open();
	for (int i = 0; i < THREADS; i++)
		self->areas[i] = sparse_area();
	for (int i = 0; i < THREADS; i++)
		must(!pthread_create(&self->threads[i], NULL, keep_invalidating, self));
	must(eventually(READ_ONCE(self->started) == THREADS));
}

FIXTURE_TEARDOWN(storm)
{
	WRITE_ONCE(self->stop, true);
	for (int i = 0; i < THREADS; i++)
		pthread_join(self->threads[i], NULL);
	printf("# %ld calls of madvise()\n", self->rounds);
	EXPECT_LT(self->rounds, MAX_ROUNDS);
}

static struct usrcache_grant_token grant_range(int fd, char *addr, size_t len)
{
	struct usrcache_ioc_grant grant = {
		.size = sizeof(grant), .rights = USRCACHE_GRANT_READ, .addr = (uintptr_t)addr, .len = len
	};
	uint64_t id;

	must(!dev_watch(fd, addr, len, USRCACHE_WATCH_WRITE, &id));
	grant.id = id;
	must(!dev_call(fd, USRCACHE_IOC_GRANT, &grant));
	return grant.out_token;
}

static int read_byte(int fd, struct usrcache_grant_token token, char *byte)
{
	struct usrcache_ioc_copy copy = {
		.size = sizeof(copy), .token = token, .addr = (uintptr_t)byte, .len = 1
	};

	return dev_call(fd, USRCACHE_IOC_COPY, &copy);
}

/* The watch is never free of invalidations, so each copy must wait for some and not for all. */
TEST_F(storm, starves_no_peer_and_kills_nothing)
{
	char *page = self->areas[0], byte;
	struct usrcache_grant_token token = grant_range(self->fd, page, PAGE);

	for (char i = 0; i < STEPS; i++) {
		*page = i;
		ASSERT_EQ(0, read_byte(self->fd, token, &byte));
		ASSERT_EQ(i, byte);
	}
	EXPECT_EQ(0, dev_drain(self->fd));
	must(!madvise(page, PAGE, MADV_DONTNEED));
	EXPECT_EQ(-ESTALE, read_byte(self->fd, token, &byte));
}

static void *keep_mapping(void *stop)
{
	while (!READ_ONCE(*(bool *)stop))
		must(!munmap(map_anon(NULL, PAGE), PAGE));
	return NULL;
}

/* The worker can have the mmap lock only for moments, and needs it 64 times over. */
TEST(large_suspect_is_compared_between_changes_to_other_mappings)
{
	const size_t len = 2048 * PAGE;
	char *memory = map_anon(NULL, len), byte;
	struct usrcache_grant_token token;
	bool stop = false;
	int fd = dev_open();
	pthread_t thread;

	must(may_pin(len));
	token = grant_range(fd, memory, len);
	must(!pthread_create(&thread, NULL, keep_mapping, &stop));
	for (int i = 0; i < 3; i++) {
		must(!madvise(memory, len, MADV_FREE));
		EXPECT_EQ(0, read_byte(fd, token, &byte));
	}
	must(!madvise(memory, len, MADV_FREE) && !madvise(memory + len - PAGE, PAGE, MADV_DONTNEED));
	EXPECT_EQ(-ESTALE, read_byte(fd, token, &byte));
	WRITE_ONCE(stop, true);
	pthread_join(thread, NULL);
}

/* One long invalidation: a thread that yields to all others drops an area, front to back. */
struct drop {
	pthread_t thread;
	char *area, *last_page;
	int fd;
};

static void *drop_area(void *area)
{
	must(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param) {}));
	must(!madvise(area, AREA, MADV_DONTNEED));
	return NULL;
}

/* Returns once the invalidation has been announced. */
static struct drop drop_begin(void)
{
	struct drop drop = { .area = sparse_area(), .fd = dev_open() };
	const volatile struct usrcache_page *page = dev_map(drop.fd);
	uint64_t changes;

	drop.last_page = drop.area + AREA - HUGE_PAGE;
	must(!dev_watch(drop.fd, drop.area, PAGE, USRCACHE_WATCH_WRITE, NULL) && !dev_drain(drop.fd));
	changes = page->changes;
	must(!pthread_create(&drop.thread, NULL, drop_area, drop.area));
	while (page->changes == changes)
		usleep(20);
	return drop;
}

/* Returns whether it had yet to reach the last page. */
static bool drop_end(const struct drop *drop)
{
	unsigned char in_progress;

	/* Not a load, which could still find the page in the TLB. */
	must(!mincore(drop->last_page, PAGE, &in_progress));
	pthread_join(drop->thread, NULL);
	return in_progress & 1;
}

FIXTURE(elsewhere) {
	int fd;
	char *page;
	struct usrcache_grant_token token;

	sem_t start_crowding;
	bool working;
};

/* Keeps the dropping thread off its processor while the work sleeps, however long that is. */
static void *crowd_out(void *arg)
{
	FIXTURE_DATA(elsewhere) *self = arg;

	while (!sem_wait(&self->start_crowding))
		while (READ_ONCE(self->working))
			;
	return NULL;
}

FIXTURE_SETUP(elsewhere)
{
	pthread_t thread;

	keep_to_this_processor(0);
	must(!sem_init(&self->start_crowding, 0, 0));
	must(!pthread_create(&thread, NULL, crowd_out, self));
	self->fd = dev_open();
	self->page = map_anon(NULL, PAGE);
	self->token = grant_range(self->fd, self->page, PAGE);
}

FIXTURE_TEARDOWN(elsewhere)
{
}

/* The invalidation may win the race, and then we try again. Work that waits for it never can. */
static bool fits_in_an_invalidation(FIXTURE_DATA(elsewhere) *self,
				    void (*work)(FIXTURE_DATA(elsewhere) *self))
{
	bool fits = false;

	for (int i = 0; i < STEPS && !fits; i++) {
		struct drop drop = drop_begin();

		WRITE_ONCE(self->working, true);
		must(!sem_post(&self->start_crowding));
		work(self);
		WRITE_ONCE(self->working, false);
		fits = drop_end(&drop);
		must(!munmap(drop.area, AREA));
	}
	return fits;
}

static void watch_and_unwatch(FIXTURE_DATA(elsewhere) *self)
{
	uint64_t id;

	must(!dev_watch(self->fd, self->page, PAGE, 0, &id) && !dev_unwatch(self->fd, id));
}

TEST_F(elsewhere, an_invalidation_delays_no_watch)
{
	EXPECT_TRUE(fits_in_an_invalidation(self, watch_and_unwatch));
}

static void read_about_a_suspect(FIXTURE_DATA(elsewhere) *self)
{
	must(!madvise(self->page, PAGE, MADV_FREE) && !dev_drain(self->fd));
}

TEST_F(elsewhere, an_invalidation_delays_no_read)
{
	EXPECT_TRUE(fits_in_an_invalidation(self, read_about_a_suspect));
}

static void copy_from_a_suspect(FIXTURE_DATA(elsewhere) *self)
{
	char byte;

	must(!madvise(self->page, PAGE, MADV_FREE) && !read_byte(self->fd, self->token, &byte));
}

TEST_F(elsewhere, an_invalidation_delays_neither_the_worker_nor_a_peer)
{
	EXPECT_TRUE(fits_in_an_invalidation(self, copy_from_a_suspect));
}

/* The invalidation has been announced, and has yet to reach the page, when the watch is made. */
TEST(watch_made_during_an_invalidation_is_not_stale)
{
	int fd = dev_open();

	for (int i = 0; i < 5; i++) {
		struct drop drop = drop_begin();
		struct usrcache_grant_token token = grant_range(fd, drop.last_page, PAGE);
		char byte = 0;

		drop_end(&drop);
		*drop.last_page = 2;
		EXPECT_EQ(0, read_byte(fd, token, &byte));
		EXPECT_EQ(2, byte);
		must(!munmap(drop.area, AREA));
	}
}

TEST_HARNESS_MAIN
