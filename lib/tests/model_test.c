// SPDX-License-Identifier: MIT
/*
 * Random calls on a cache, judged by a model that knows only when each page last
 * changed and when each region was registered. USRCACHE_TEST_SEED repeats a run,
 * and USRCACHE_MODEL_STEPS sets its length.
 */
#include <sys/mman.h>
#include <usrcache/local.h>

#include "core/list.h"
#include "dice.h"
#include "fake.h"
#include "helpers/harness.h"

/* The kselftests build this file again, with the module to tell the cache. */
#ifndef MODEL_MONITOR
#define MODEL_MONITOR USRCACHE_MONITOR_MANUAL
#define MODEL_STEPS 20000
#endif

#define PAGE ((size_t)getpagesize())
#define PAGES 160
#define HANDS 12
#define PIECES 4
#define THREADS 4
#define HANDLE_STEPS (MODEL_STEPS / 8)
#define RIGHTS 0xfU
#define DEVICE_BIT (1U << 20)

/* Relaxed, so that the model orders nothing which the cache has failed to. */
#define add(counter, n) __atomic_add_fetch(&(counter), n, __ATOMIC_RELAXED)

#define verify(ok) ((ok) ? (void)0 : violated(#ok, __LINE__))

struct region {
	struct usrcache_request what;
	uint64_t born;
	int holders;

	/* With one thread only. */
	struct list link;
	bool kept;		/* nothing has given the cache a reason to drop it */
};

static struct {
	struct usrcache *cache;
	struct usrcache_attr attr;
	char *memory;
	bool threaded;
	long room;			/* how many regions the device takes; 0 is no limit */
	uint64_t clock, changed[PAGES];
	long live;
	const struct usrcache_reg *hands[HANDS];

	/* With one thread only. */
	struct list regions;
	unsigned int asked[PAGES];	/* rights, since the page last changed */
} model;

static __thread struct {
	struct dice dice;
	long step, reg_calls;
	const struct usrcache_request *request;
	int device_error;
	bool missed_needlessly;		/* as things stood at the first reg call */
	struct usrcache_local *local;
} me;

static void violated(const char *what, int line)
{
	fprintf(stderr, "# line %d, step %ld: not true that %s\n", line, me.step, what);
	abort();
}

static size_t page_of(const void *addr)
{
	return ((const char *)addr - model.memory) / PAGE;
}

#define for_each_page(page, range) \
	for (size_t page = page_of((range)->addr); \
	     page <= page_of((char *)(range)->addr + (range)->len - 1); page++)

#define for_each_region(each) \
	for (struct region *each = container_of(model.regions.next, struct region, link); \
	     &each->link != &model.regions; \
	     each = container_of(each->link.next, struct region, link))

static uint64_t last_change(const struct usrcache_request *range)
{
	uint64_t last = 0;

	for_each_page(page, range)
		last = max_size(last, load_acquire(&model.changed[page]));
	return last;
}

static bool is_stale(const struct region *region)
{
	return last_change(&region->what) > region->born;
}

static bool serves(const struct usrcache_request *has, const struct usrcache_request *wants)
{
	return has->addr <= wants->addr &&
	       (char *)has->addr + has->len >= (char *)wants->addr + wants->len &&
	       !(wants->access & ~has->access) && !((has->access ^ wants->access) & ~RIGHTS);
}

static struct usrcache_request random_range(void)
{
	size_t start = roll(&me.dice, PAGES * PAGE);
	size_t len = 1 + roll(&me.dice, (one_in(&me.dice, 16) ? 48 : 3) * PAGE);

	return (struct usrcache_request) {
		.size = sizeof(struct usrcache_request),
		.addr = model.memory + start,
		.len = min_size(len, PAGES * PAGE - start),
	};
}

static void change(struct usrcache_request range)
{
	char *start = model.memory + page_of(range.addr) * PAGE;
	size_t len = (char *)range.addr + range.len - start;
	uint64_t now = __atomic_add_fetch(&model.clock, 1, __ATOMIC_ACQ_REL);

	if (model.attr.monitor == USRCACHE_MONITOR_MANUAL || one_in(&me.dice, 4))
		verify(!usrcache_invalidate(model.cache, range.addr, range.len));
	else if (one_in(&me.dice, 2))
		verify(!madvise(start, len, MADV_DONTNEED));
	else
		verify(mmap(start, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);

	/* A racing change may put an earlier time here, which only makes us lenient. */
	for_each_page(page, &range) {
		store_release(&model.changed[page], now);
		if (!model.threaded)
			model.asked[page] = 0;
	}
}

static unsigned int with_implied(unsigned int access)
{
	return access | !!(access & (USRCACHE_REMOTE_WRITE | USRCACHE_REMOTE_ATOMIC));
}

static void enrol(struct region *region)
{
	for_each_page(page, me.request)
		model.asked[page] |= with_implied(me.request->access);
	for_each_page(page, &region->what)
		verify(!(region->what.access & ~model.asked[page]));
	for_each_region(older)
		older->kept &= !serves(&region->what, &older->what);
	region->kept = !(region->what.flags & USRCACHE_GET_PRIVATE) &&
		       !(model.attr.flags & USRCACHE_EAGER);
	list_add(&region->link, &model.regions);
}

static bool must_hit(const struct usrcache_request *request)
{
	if (model.threaded || request->flags & USRCACHE_GET_PRIVATE)
		return false;
	for_each_region(region)
		if (region->kept && serves(&region->what, request) && !is_stale(region))
			return true;
	return false;
}

static int device_reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct region *region;

	if (!me.reg_calls++)
		me.missed_needlessly = must_hit(me.request);
	if (model.room && READ_ONCE(model.live) >= model.room)
		return me.device_error = -ENOSPC;
	if (one_in(&me.dice, 200))
		return me.device_error = -EIO;

	region = calloc(1, sizeof(*region));
	verify(region);
	region->what = *what;
	region->born = __atomic_add_fetch(&model.clock, 1, __ATOMIC_ACQ_REL);
	add(model.live, 1);
	if (!model.threaded)
		enrol(region);
	*handle = region;

	if (one_in(&me.dice, 20))
		change(one_in(&me.dice, 2) ? *me.request : random_range());
	return 0;
}

/* It frees the region, so the sanitizers see a second call, or a holder's late use. */
static int device_dereg(void *ctx, void *handle)
{
	struct region *region = handle;

	verify(!READ_ONCE(region->holders));
	verify(add(model.live, -1) >= 0);
	if (!model.threaded)
		list_del(&region->link);
	free(region);
	if (one_in(&me.dice, 50))
		change(random_range());
	return 0;
}

static void put(const struct usrcache_reg *reg)
{
	struct region *region;

	if (!reg)
		return;
	region = reg->handle;
	verify(reg->addr == region->what.addr && reg->len == region->what.len &&
	       reg->access == region->what.access);
	add(region->holders, -1);
	if (one_in(&me.dice, 30)) {
		if (!model.threaded)
			region->kept = false;
		usrcache_put_evict(model.cache, reg);
	} else if (me.local && one_in(&me.dice, 2)) {
		usrcache_local_put(me.local, reg);
	} else {
		usrcache_put(model.cache, reg);
	}
}

/* Leaves @reg for whichever thread comes next, and takes what was there. */
static const struct usrcache_reg *hand_over(const struct usrcache_reg *reg)
{
	return __atomic_exchange_n(&model.hands[roll(&me.dice, HANDS)], reg, __ATOMIC_ACQ_REL);
}

/* Judges what a get gave for @wants, whose pages had last changed at @changed. */
static void receive(const struct usrcache_reg *reg, const struct usrcache_request *wants,
		    uint64_t changed)
{
	struct region *region = reg->handle;

	add(region->holders, 1);
	verify(serves(&region->what, wants));
	verify(region->born > changed);
	verify(!((region->what.flags ^ wants->flags) & USRCACHE_GET_PRIVATE));
	if (wants->flags & USRCACHE_GET_PRIVATE)
		verify(reg->addr == wants->addr && reg->len == wants->len && me.reg_calls);
}

static struct usrcache_request random_request(void)
{
	static const unsigned int accesses[] = {
		0, 0, USRCACHE_LOCAL_WRITE, USRCACHE_LOCAL_WRITE, USRCACHE_REMOTE_READ,
		USRCACHE_REMOTE_WRITE, USRCACHE_REMOTE_ATOMIC | USRCACHE_REMOTE_READ, DEVICE_BIT,
	};
	struct usrcache_request request = random_range();

	request.access = pick(&me.dice, accesses);
	if (one_in(&me.dice, 10))
		request.flags = one_in(&me.dice, 3) ? USRCACHE_GET_PRIVATE : USRCACHE_GET_LOOKUP;
	me.reg_calls = 0;
	me.device_error = 0;
	return request;
}

static void get(void)
{
	struct usrcache_request request = random_request();
	uint64_t changed = last_change(&request);
	const struct usrcache_reg *reg = NULL;
	bool hit = must_hit(&request);
	int err;

	me.request = &request;
	if (request.flags)
		err = usrcache_get_ex(model.cache, &request, &reg);
	else if (me.local && !one_in(&me.dice, 4))
		err = usrcache_local_get(me.local, request.addr, request.len, request.access, &reg);
	else
		err = usrcache_get(model.cache, request.addr, request.len, request.access, &reg);
	me.request = NULL;

	/* A dereg callback that the get ran before its lookup may have changed the pages. */
	if (hit && me.reg_calls)
		verify(!me.missed_needlessly);
	else if (hit && err)
		verify(!must_hit(&request));
	if (request.flags & USRCACHE_GET_LOOKUP)
		verify(!me.reg_calls && (!err || err == -ENOENT));
	else
		verify(!err || err == me.device_error);
	if (err)
		return;
	receive(reg, &request, changed);
	put(one_in(&me.dice, 4) ? hand_over(reg) : reg);
}

static void get_pieces(void)
{
	struct usrcache_request request = random_request(), piece = request;
	const struct usrcache_reg *regs[PIECES];
	size_t count = 1 + roll(&me.dice, PIECES), covered;
	char *end = (char *)request.addr + request.len;
	uint64_t changed[PAGES] = {};
	int err;

	for_each_page(page, &request)
		changed[page] = load_acquire(&model.changed[page]);
	me.request = &request;
	err = usrcache_get_pieces(model.cache, &request, regs, &count, &covered);
	me.request = NULL;
	if (err) {
		verify(err == (request.flags & USRCACHE_GET_LOOKUP ? -ENOENT : me.device_error));
		return;
	}

	for (size_t i = 0; i < count; i++) {
		uint64_t last = 0;

		piece.len = min_size((uintptr_t)end, (uintptr_t)regs[i]->addr + regs[i]->len) -
			    (uintptr_t)piece.addr;
		for_each_page(page, &piece)
			last = max_size(last, changed[page]);
		receive(regs[i], &piece, last);
		piece.addr = (char *)piece.addr + piece.len;
	}
	verify(covered && piece.addr == (char *)request.addr + covered);
	while (count)
		put(regs[--count]);
}

static void check_and_share(void)
{
	const struct usrcache_reg *reg = hand_over(NULL);
	struct region *region;

	if (!reg)
		return;
	region = reg->handle;
	if (is_stale(region))
		verify(usrcache_check(model.cache, reg) == -ESTALE);
	else if (!model.threaded && region->kept)
		verify(!usrcache_check(model.cache, reg));
	usrcache_hold(model.cache, reg);
	add(region->holders, 1);
	put(hand_over(reg));
	put(hand_over(reg));
}

/* After a progress call, whatever the device has and nobody holds is the cache's to answer for. */
static void audit(void)
{
	size_t entries = 0, bytes = 0;
	uint64_t before;

	do {
		before = model.clock;
		verify(!usrcache_progress(model.cache));
	} while (model.clock != before);

	for_each_region(region) {
		if (region->holders)
			continue;
		verify(!is_stale(region) && !(model.attr.flags & USRCACHE_EAGER));
		verify(is_cached(model.cache, region->what.addr, region->what.len,
				 region->what.access));
		entries++;
		bytes += region->what.len;
	}
	verify(entries <= model.attr.max_entries && bytes <= model.attr.max_bytes);
}

static void step(void)
{
	struct usrcache_stats before = {}, after;
	unsigned int move = roll(&me.dice, 1000);
	/* The module has a limit of its own, on pins. */
	bool may_drop = model.room || model.attr.max_entries != SIZE_MAX ||
			model.attr.max_bytes != SIZE_MAX ||
			model.attr.monitor != USRCACHE_MONITOR_MANUAL;

	if (!model.threaded)
		before = stats_of(model.cache);
	if (move < 1)
		verify(!usrcache_flush(model.cache));
	else if (move < 6)
		verify(!usrcache_evict(model.cache, roll(&me.dice, 8), NULL));
	else if (move < 20 && !model.threaded)
		audit();
	else if (move < 100)
		change(random_range());
	else if (move < 140)
		check_and_share();
	else if (move < 200)
		get_pieces();
	else
		get();
	if (model.threaded && move >= 20)
		return;

	after = stats_of(model.cache);
	verify(after.entries <= model.attr.max_entries && after.bytes <= model.attr.max_bytes);
	if (model.threaded ||
	    (after.evictions == before.evictions && after.uncached == before.uncached))
		return;
	/* Which entry goes is the cache's choice, but there has to be a reason. */
	verify(may_drop || move < 6 || model.attr.flags & USRCACHE_EAGER || me.reg_calls > 3);
	for_each_region(region)
		region->kept = false;
}

/* Closes the thread's handle, whatever was got through it, and mostly opens another. */
static void change_handle(bool reopen)
{
	usrcache_local_close(me.local);
	me.local = NULL;
	if (reopen)
		verify(!usrcache_local_open(model.cache, &me.local));
}

static void *run(void *seed)
{
	long steps = (long)number_from_env("USRCACHE_MODEL_STEPS", MODEL_STEPS);

	me.dice.state = *(uint64_t *)seed;
	for (me.step = 0; me.step < steps / (model.threaded ? 2 : 1); me.step++) {
		if (me.step % HANDLE_STEPS == 0)
			change_handle(!me.step || !one_in(&me.dice, 3));
		step();
	}
	change_handle(false);
	return NULL;
}

FIXTURE(model) {
	uint64_t seed;
};

FIXTURE_VARIANT(model) {
	size_t max_entries, max_pages;
	unsigned int flags;
	long room;
};

FIXTURE_VARIANT_ADD(model, unlimited) {};
FIXTURE_VARIANT_ADD(model, few_entries) { .max_entries = 16 };
FIXTURE_VARIANT_ADD(model, few_bytes) { .max_pages = 40 };
FIXTURE_VARIANT_ADD(model, small_device) { .room = HANDS + 4 };
FIXTURE_VARIANT_ADD(model, deferred) { .flags = USRCACHE_DEFER_DEREG | USRCACHE_NO_MERGE };
FIXTURE_VARIANT_ADD(model, eager) { .flags = USRCACHE_EAGER };

FIXTURE_SETUP(model)
{
	self->seed = announce_seed();
	model.memory = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, model.memory);
	list_init(&model.regions);
	model.room = variant->room;
	model.attr = (struct usrcache_attr) {
		.size = sizeof(model.attr),
		.reg = device_reg,
		.dereg = device_dereg,
		.monitor = MODEL_MONITOR,
		.flags = variant->flags,
		.max_entries = variant->max_entries ?: SIZE_MAX,
		.max_bytes = variant->max_pages ? variant->max_pages * PAGE : SIZE_MAX,
	};
	ASSERT_EQ(0, usrcache_create(&model.attr, &model.cache));
}

FIXTURE_TEARDOWN(model)
{
	struct usrcache_stats stats = stats_of(model.cache);

	EXPECT_GT(stats.hits, 0);
	EXPECT_GT(stats.invalidations, 0);
	EXPECT_EQ(model.live, stats.registrations - stats.deregistrations);
	for (int i = 0; i < HANDS; i++)
		put(model.hands[i]);
	EXPECT_EQ(0, usrcache_destroy(model.cache));
	EXPECT_EQ(0, model.live);
}

TEST_F(model, one_thread)
{
	run(&self->seed);
}

/* References pass between the threads, and any may change what another is getting. */
TEST_F(model, threads)
{
	pthread_t threads[THREADS];
	uint64_t seeds[THREADS];

	model.threaded = true;
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = self->seed * THREADS + i;
		verify(!pthread_create(&threads[i], NULL, run, &seeds[i]));
	}
	for (int i = 0; i < THREADS; i++)
		verify(!pthread_join(threads[i], NULL));
}

TEST_HARNESS_MAIN
