// SPDX-License-Identifier: MIT
/*
 * Threads make random calls while host, device and managed memory take each other's places.
 *
 * Each page has a version, which stands for its bytes. A registration records the versions
 * that it finds, and a get is wrong if those of the request are not the ones there now.
 * Nobody reports a change to device memory: only its identity shows it.
 */
#include <usrcache/local.h>

#include "alloc.h"
#include "dice.h"
#include "fake.h"
#include "fake_gpu.h"
#include "helpers/harness.h"

#define THREADS 4
#define CACHES 2
#define ZONES 4
#define ZONE_PAGES 12
#define PAGES (ZONES * ZONE_PAGES)
#define MAX_PIECES 4

#define PAGE ((size_t)getpagesize())
#define AT(n) ((char *)(1UL << 30) + (n) * PAGE)
#define PAGE_OF(addr) (((char *)(addr) - AT(0)) / PAGE)

#define check(ok) do {							\
	if (!(ok)) {							\
		fprintf(stderr, "# line %d: %s\n", __LINE__, #ok);	\
		abort();						\
	}								\
} while (0)

enum page_kind { HOST, DEVICE, MANAGED };

struct region {
	uint64_t versions[PAGES];
};

static struct usrcache *caches[CACHES];
static struct usrcache_attr attr;
static struct fake_gpu gpu;
static struct usrcache_provider gpu_itself;

/* A zone does not change while it is locked for reading. */
static pthread_rwlock_t zones[ZONES];

/* It makes each change atomic to the provider and the adapter, as a driver's lock would. */
static pthread_mutex_t driver = PTHREAD_MUTEX_INITIALIZER;
static uint64_t versions[PAGES];
static enum page_kind kinds[PAGES];
static bool starts_run[PAGES + 1];
static long regions, max_regions;

static int query(void *ctx, const void *addr, struct usrcache_allocation *allocation)
{
	int err;

	pthread_mutex_lock(&driver);
	err = gpu_itself.query(ctx, addr, allocation);
	pthread_mutex_unlock(&driver);
	return err;
}

static int model_reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct region *region = malloc(sizeof(*region));
	bool is_full;

	check(region);
	/* These widen the races on either side. */
	sched_yield();
	pthread_mutex_lock(&driver);
	is_full = max_regions && regions >= max_regions;
	regions += !is_full;
	memcpy(region->versions, versions, sizeof(versions));
	pthread_mutex_unlock(&driver);
	sched_yield();
	if (is_full) {
		free(region);
		return -ENOMEM;
	}
	*handle = region;
	return 0;
}

/* The sanitizers catch a registration that is ended twice, or while it is held. */
static int model_dereg(void *ctx, void *handle)
{
	pthread_mutex_lock(&driver);
	regions--;
	pthread_mutex_unlock(&driver);
	free(handle);
	return 0;
}

/* Replaces the runs over a few pages by new ones. The zone is locked for writing. */
static void remap(struct dice *dice, size_t first, size_t end)
{
	bool was_host[PAGES];

	pthread_mutex_lock(&driver);
	while (!starts_run[first])
		first--;
	while (!starts_run[end])
		end++;
	gpu_free(&gpu, AT(first), (end - first) * PAGE);
	for (size_t page = first, len; page < end; page += len) {
		enum page_kind kind = one_in(dice, 12) ? MANAGED : one_in(dice, 5) ? HOST : DEVICE;

		len = 1 + roll(dice, end - page);
		for (size_t i = page; i < page + len; i++) {
			was_host[i] = kinds[i] == HOST;
			kinds[i] = kind;
			starts_run[i] = i == page;
			versions[i]++;
		}
		if (kind != HOST)
			gpu_alloc(&gpu, AT(page), len * PAGE,
				  kind == MANAGED ? USRCACHE_ALLOCATION_NO_CACHE : 0);
	}
	/* Managed memory moves without a word. */
	for (size_t i = first - first % ZONE_PAGES; i < end; i++)
		versions[i] += kinds[i] == MANAGED;
	pthread_mutex_unlock(&driver);

	for (size_t i = first; i < end; i++)
		for (size_t n = 0; was_host[i] && n < CACHES; n++)
			check(!usrcache_invalidate(caches[n], AT(i), PAGE));
}

static bool is_current(const struct usrcache_reg *reg, const char *addr, size_t len)
{
	const struct region *region = reg->handle;

	check(addr >= (char *)reg->addr && addr + len <= (char *)reg->addr + reg->len);
	for (size_t page = PAGE_OF(addr); page <= PAGE_OF(addr + len - 1); page++)
		if (region->versions[page] != versions[page])
			return false;
	return true;
}

struct worker {
	pthread_t thread;
	struct dice dice;
	struct usrcache_local *locals[CACHES];

	/* One registration is held across other steps, and its memory may go meanwhile. */
	const struct usrcache_reg *held;
	struct usrcache *held_from;
	struct usrcache_request held_for;
};

static void let_go(struct worker *worker)
{
	pthread_rwlock_t *zone;

	if (!worker->held)
		return;
	zone = &zones[PAGE_OF(worker->held_for.addr) / ZONE_PAGES];
	pthread_rwlock_rdlock(zone);
	if (!usrcache_check(worker->held_from, worker->held))
		check(is_current(worker->held, worker->held_for.addr, worker->held_for.len));
	pthread_rwlock_unlock(zone);
	usrcache_put(worker->held_from, worker->held);
	worker->held = NULL;
}

/* Unless @is_stable, the memory may change under the get, which must merely do no harm. */
static void get(struct worker *worker, struct usrcache_request *request, bool is_stable)
{
	struct dice *dice = &worker->dice;
	size_t n = one_in(dice, 4), count = 1, covered = request->len;
	const struct usrcache_reg *regs[MAX_PIECES];
	char *addr = request->addr;
	int err;

	if (one_in(dice, 6)) {
		count = MAX_PIECES;
		err = usrcache_get_pieces(caches[n], request, regs, &count, &covered);
	} else if (request->flags || one_in(dice, 4)) {
		err = usrcache_get_ex(caches[n], request, regs);
	} else if (one_in(dice, 2)) {
		err = usrcache_local_get(worker->locals[n], addr, request->len, request->access, regs);
	} else {
		err = usrcache_get(caches[n], addr, request->len, request->access, regs);
	}
	if (err) {
		check(request->flags & USRCACHE_GET_LOOKUP ? err == -ENOENT : err == -ENOMEM && max_regions);
		return;
	}

	for (size_t i = 0; i < count; i++) {
		size_t len = min_size(covered, (char *)regs[i]->addr + regs[i]->len - addr);

		check(!(request->access & ~regs[i]->access));
		check(!is_stable || is_current(regs[i], addr, len));
		if (!worker->held && one_in(dice, 8)) {
			usrcache_hold(caches[n], regs[i]);
			worker->held = regs[i];
			worker->held_from = caches[n];
			worker->held_for = (struct usrcache_request) { .addr = addr, .len = len };
		}
		addr += len;
		covered -= len;
		if (one_in(dice, 50))
			usrcache_put_evict(caches[n], regs[i]);
		else if (one_in(dice, 2))
			usrcache_local_put(worker->locals[n], regs[i]);
		else
			usrcache_put(caches[n], regs[i]);
	}
	check(!covered);
}

static void control(struct dice *dice, struct usrcache *cache)
{
	struct usrcache_stats stats = stats_of(cache);

	check(stats.device_bytes <= stats.max_device_bytes && stats.entries <= stats.max_entries);
	check(stats.bytes - stats.device_bytes <= stats.max_bytes);
	check(one_in(dice, 10) ? !usrcache_flush(cache) : !usrcache_evict(cache, roll(dice, 2), NULL));
}

static void step(struct worker *worker)
{
	static const unsigned int accesses[] = { 0, 0, USRCACHE_LOCAL_WRITE, USRCACHE_REMOTE_READ };
	struct dice *dice = &worker->dice;
	size_t zone = roll(dice, ZONES), offset = roll(dice, ZONE_PAGES * PAGE);
	size_t most = min_size(ZONE_PAGES * PAGE - offset, one_in(dice, 3) ? SIZE_MAX : PAGE);
	struct usrcache_request request = {
		.size = sizeof(request),
		.addr = AT(zone * ZONE_PAGES) + offset,
		.len = 1 + roll(dice, most),
		.access = pick(dice, accesses),
		.flags = one_in(dice, 10) ? 1 + roll(dice, 2) : 0,
	};

	if (one_in(dice, 12)) {
		pthread_rwlock_wrlock(&zones[zone]);
		remap(dice, PAGE_OF(request.addr), PAGE_OF((char *)request.addr + request.len - 1) + 1);
		pthread_rwlock_unlock(&zones[zone]);
	} else if (one_in(dice, 60)) {
		control(dice, caches[roll(dice, CACHES)]);
	} else if (one_in(dice, 10)) {
		let_go(worker);
	} else if (one_in(dice, 3)) {
		get(worker, &request, false);
	} else {
		pthread_rwlock_rdlock(&zones[zone]);
		get(worker, &request, true);
		pthread_rwlock_unlock(&zones[zone]);
	}
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	for (size_t n = 0; n < CACHES; n++)
		check(!usrcache_local_open(caches[n], &worker->locals[n]));
	for (uint64_t i = number_from_env("USRCACHE_TEST_STEPS", 4000); i--;)
		step(worker);
	let_go(worker);
	for (size_t n = 0; n < CACHES; n++)
		usrcache_local_close(worker->locals[n]);
	return NULL;
}

FIXTURE(model) {
};

FIXTURE_VARIANT(model) {
	unsigned int flags;
	size_t max_entries, max_device_pages;
	long max_regions;
	bool no_identify;
};

FIXTURE_VARIANT_ADD(model, roomy) {};
FIXTURE_VARIANT_ADD(model, limited) { .max_entries = 12, .max_device_pages = 10 };
FIXTURE_VARIANT_ADD(model, short_adapter) { .max_regions = 14, .no_identify = true };
FIXTURE_VARIANT_ADD(model, deferred) { .flags = USRCACHE_DEFER_DEREG | USRCACHE_NO_MERGE };

FIXTURE_SETUP(model)
{
	attr = (struct usrcache_attr) {
		.size = sizeof(attr),
		.reg = model_reg,
		.dereg = model_dereg,
		.monitor = USRCACHE_MONITOR_MANUAL,
		.flags = variant->flags,
		.max_entries = variant->max_entries,
		.max_device_bytes = variant->max_device_pages * PAGE,
	};
	gpu_init(&gpu, &attr);
	gpu_itself = gpu.provider;
	gpu.provider.query = query;
	if (variant->no_identify)
		gpu.provider.identify = NULL;
	max_regions = variant->max_regions;
	for (size_t n = 0; n < CACHES; n++)
		ASSERT_EQ(0, usrcache_create(&attr, &caches[n]));
	for (size_t zone = 0; zone < ZONES; zone++) {
		pthread_rwlock_init(&zones[zone], NULL);
		starts_run[zone * ZONE_PAGES] = true;
	}
	starts_run[PAGES] = true;
}

FIXTURE_TEARDOWN(model)
{
	for (size_t n = 0; n < CACHES; n++)
		EXPECT_EQ(0, usrcache_destroy(caches[n]));
	EXPECT_EQ(0, regions);
	/* Only the block of per-thread records may remain. */
	EXPECT_GT(20000, alloc_outstanding());
}

TEST_F(model, no_get_is_stale)
{
	struct dice dice = { announce_seed() };
	struct worker workers[THREADS] = {};
	struct usrcache_stats stats;

	for (int i = 0; i < THREADS; i++) {
		workers[i].dice.state = dice_bits(&dice);
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);

	stats = stats_of(caches[0]);
	TH_LOG("%lu hits, %lu on the device, %lu identities gone", stats.hits, stats.device_hits,
	       stats.device_invalidations);
	EXPECT_LT(100, stats.device_hits);
	EXPECT_LT(20, stats.hits - stats.device_hits);
	EXPECT_LT(20, stats.device_invalidations);

	gpu_free(&gpu, AT(0), PAGES * PAGE);
	EXPECT_EQ(0, usrcache_progress(caches[0]));
	EXPECT_EQ(0, stats_of(caches[0]).device_entries);
}

TEST_HARNESS_MAIN
