// SPDX-License-Identifier: MIT
/*
 * Takes a cache through its whole life, and fails each allocation, each reg and
 * each dereg of that life in turn. Every life has a new process, because the
 * library allocates some things only once.
 */
#include <sys/wait.h>

#include "alloc.h"
#include "fake.h"
#include "helpers/harness.h"

#define PAGE ((size_t)getpagesize())
#define AT(n) ((char *)(1UL << 30) + (n) * PAGE)

/* Enough to outgrow the first entries, index and view. */
#define MANY 4200

/* The library keeps the threads' records until exit. */
#define KEPT_BYTES 20000

#define NOT_REACHED 10

#define verify(ok) ((ok) ? (void)0 : violated(#ok, __LINE__))

enum site { ALLOCATION, REG, DEREG };

struct fault {
	enum site site;
	int error;
	bool lasting;		/* every later call fails too */
};

struct life {
	struct fault fault;
	unsigned int flags;
	long nth, calls, refusals;
	struct fake fake;
	struct usrcache *cache;
};

static void violated(const char *what, int line)
{
	fprintf(stderr, "# line %d: not true that %s\n", line, what);
	abort();
}

static int strike(struct life *life, enum site site)
{
	if (life->fault.site != site || ++life->calls < life->nth)
		return 0;
	return life->calls == life->nth || life->fault.lasting ? life->fault.error : 0;
}

static int on_reg(struct fake *fake, const struct usrcache_request *what)
{
	return strike(fake->arg, REG);
}

static void on_dereg(struct fake *fake, struct fake_region *region)
{
	fake->dereg_error = strike(fake->arg, DEREG);
}

static bool has_struck(const struct life *life)
{
	return life->fault.site == ALLOCATION ? alloc_failed() : life->calls >= life->nth;
}

/* A call may fail only with the fault's own error, and has to say why. */
static bool refused(struct life *life, int err)
{
	if (!err)
		return false;
	verify(life->fault.site != DEREG && has_struck(life) && err == life->fault.error);
	verify(!strstr(usrcache_last_error(), "No usrcache call has failed"));
	verify(life->fault.lasting || !life->refusals++);
	return true;
}

static const struct usrcache_reg *get(struct life *life, size_t first, size_t pages,
				      unsigned int access, unsigned int flags)
{
	struct usrcache_request request = {
		sizeof(request), AT(first), pages * PAGE, access, flags, NULL, NULL
	};
	const struct usrcache_reg *reg = NULL;
	const struct fake_region *region;

	if (refused(life, usrcache_get_ex(life->cache, &request, &reg))) {
		verify(!reg);
		return NULL;
	}
	region = reg->handle;
	verify(region->registered && !(access & ~region->what.access));
	verify((char *)region->what.addr <= AT(first) &&
	       (char *)region->what.addr + region->what.len >= AT(first + pages));
	return reg;
}

static void use(struct life *life, size_t first, size_t pages, unsigned int access)
{
	usrcache_put(life->cache, get(life, first, pages, access, 0));
}

static void use_pieces(struct life *life, size_t first, size_t pages)
{
	struct usrcache_request request = { sizeof(request), AT(first), pages * PAGE, 0, 0, NULL, NULL };
	const struct usrcache_reg *regs[8];
	size_t count = 8, covered;

	if (refused(life, usrcache_get_pieces(life->cache, &request, regs, &count, &covered)))
		return;
	verify(covered == request.len || (covered && has_struck(life)));
	while (count)
		usrcache_put(life->cache, regs[--count]);
}

static void *use_from_new_thread(void *life)
{
	use(life, 0, 1, 0);
	use(life, 0, 1, 0);
	return NULL;
}

/* Every way to reach a callback: a miss, a merge, more rights, pieces, a death, an eviction. */
static void work(struct life *life)
{
	const struct usrcache_reg *held = get(life, 10, 2, 0, 0);
	pthread_t thread;

	use(life, 0, 2, 0);
	use(life, 1, 2, 0);
	use(life, 0, 3, USRCACHE_REMOTE_READ);
	use(life, 0, 3, USRCACHE_LOCAL_WRITE);
	use_pieces(life, 0, 16);
	usrcache_put(life->cache, get(life, 20, 1, 0, USRCACHE_GET_PRIVATE));
	verify(!pthread_create(&thread, NULL, use_from_new_thread, life));
	verify(!pthread_join(thread, NULL));

	verify(!usrcache_invalidate(life->cache, AT(2), 9 * PAGE));
	verify(!is_cached(life->cache, AT(10), PAGE, 0));
	for (size_t i = 0; i < (life->fault.site == ALLOCATION ? MANY : 8); i++)
		use(life, 100 + 2 * i, 1, 0);
	verify(!usrcache_evict(life->cache, 2, NULL));

	verify(!held || ((struct fake_region *)held->handle)->registered);
	usrcache_put(life->cache, held);
}

static int live(struct life *life)
{
	struct usrcache_attr attr = fake_attr(&life->fake);
	struct usrcache_stats stats;
	bool struck;

	life->fake.arg = life;
	life->fake.on_reg = on_reg;
	life->fake.on_dereg = on_dereg;
	attr.flags = life->flags;
	attr.max_entries = life->fault.site == ALLOCATION ? SIZE_MAX : 6;

	alloc_fail_nth(life->fault.site == ALLOCATION ? life->nth : 0);
	if (refused(life, usrcache_create(&attr, &life->cache)))
		verify(!life->cache && !usrcache_create(&attr, &life->cache));
	work(life);

	/* Nothing was lost count of, and once the fault is over the cache caches again. */
	verify(!usrcache_progress(life->cache));
	stats = stats_of(life->cache);
	verify(stats.entries == fake_live(&life->fake));
	verify(stats.reg_failures == life->fake.calls - life->fake.regs);
	verify(!!stats.dereg_failures == (life->fault.site == DEREG && has_struck(life)));
	if (has_struck(life)) {
		life->fault.lasting = false;
		verify(!touch(life->cache, AT(50), PAGE, 0));
		verify(is_cached(life->cache, AT(50), PAGE, 0) == !(life->flags & USRCACHE_EAGER));
	}

	verify(!usrcache_destroy(life->cache));
	struck = has_struck(life);
	verify(!fake_live(&life->fake) && alloc_outstanding() < KEPT_BYTES);
	return struck ? 0 : NOT_REACHED;
}

FIXTURE(fail) {};

FIXTURE_VARIANT(fail) {
	struct fault fault;
};

FIXTURE_VARIANT_ADD(fail, allocation) { { ALLOCATION, -ENOMEM, false } };
FIXTURE_VARIANT_ADD(fail, reg_once) { { REG, -EIO, false } };
FIXTURE_VARIANT_ADD(fail, reg_for_good) { { REG, -EIO, true } };
FIXTURE_VARIANT_ADD(fail, shortage_once) { { REG, -ENOMEM, false } };
FIXTURE_VARIANT_ADD(fail, shortage_for_good) { { REG, -ENOSPC, true } };
FIXTURE_VARIANT_ADD(fail, dereg_once) { { DEREG, -EBUSY, false } };
FIXTURE_VARIANT_ADD(fail, dereg_for_good) { { DEREG, -EBUSY, true } };

FIXTURE_SETUP(fail)
{
}

FIXTURE_TEARDOWN(fail)
{
}

static void sweep(struct __test_metadata *_metadata, struct fault fault, unsigned int flags)
{
	struct life life = { .fault = fault, .flags = flags };
	int status;

	do {
		pid_t pid;

		life.nth++;
		pid = fork();
		if (!pid)
			_exit(live(&life));
		ASSERT_EQ(pid, waitpid(pid, &status, 0));
	} while (!status);

	ASSERT_EQ(W_EXITCODE(NOT_REACHED, 0), status)
		TH_LOG("failing call %ld", life.nth);
	printf("# %ld faults\n", life.nth - 1);
	EXPECT_GT(life.nth, 3);
}

TEST_F(fail, plain)
{
	sweep(_metadata, variant->fault, 0);
}

TEST_F(fail, deferred)
{
	sweep(_metadata, variant->fault, USRCACHE_DEFER_DEREG);
}

TEST_F(fail, eager)
{
	sweep(_metadata, variant->fault, USRCACHE_EAGER);
}

/* The first cache of a process makes two allocations, and either may fail. */
TEST(first_cache)
{
	struct usrcache *cache = NULL;
	struct usrcache_attr attr;
	struct fake fake;

	attr = fake_attr(&fake);
	setenv("USRCACHE_STATS", "1", 1);
	alloc_fail_nth(2);
	EXPECT_EQ(-ENOMEM, usrcache_create(&attr, &cache));
	EXPECT_EQ(NULL, cache);
	EXPECT_GT(KEPT_BYTES, alloc_outstanding());
}

TEST_HARNESS_MAIN
