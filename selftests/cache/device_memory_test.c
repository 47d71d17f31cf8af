// SPDX-License-Identifier: GPL-2.0-only
/*
 * Device memory, judged by the bytes that a device finds through a registration.
 *
 * As with a GPU, the addresses are a reservation that the CPU cannot touch and the module cannot
 * watch, and freeing and allocating changes no page table there. Each allocation's memory is a
 * memfd, which the test and the device see through a second mapping.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "helpers/pipe_device.h"
#include "tests/fake.h"
#include "tests/fake_gpu.h"

#define PAGES 16
#define AT(n) (arena + (n) * PAGE)
#define STAT(name) (stats_of(self->cache).name)

static char *arena, *view;
static struct fake_gpu gpu;

static struct {
	int fd;		/* the allocation's; 0 for host memory */
	size_t first;	/* its first page */
} pages[PAGES];

static void map_at(void *addr, size_t len, int prot, int flags, int fd)
{
	must(mmap(addr, len, prot, flags | MAP_FIXED, fd, 0) == addr);
}

static void make_arena(void)
{
	arena = map_anon(NULL, PAGES * PAGE);
	view = map_anon(NULL, PAGES * PAGE);
	map_at(arena, PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

/* Puts new memory, with bytes of its own, behind these pages. */
static void allocate(size_t first, size_t count)
{
	int fd = memfd_create("device", 0);
	static uint64_t seed;

	must(fd > 0 && !ftruncate(fd, count * PAGE));
	map_at(view + first * PAGE, count * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	fill(view + first * PAGE, count * PAGE, ++seed);
	if (pages[first].fd)
		close(pages[first].fd);
	for (size_t i = first; i < first + count; i++) {
		pages[i].fd = fd;
		pages[i].first = first;
	}
	gpu_alloc(&gpu, AT(first), count * PAGE, 0);
}

/* Where the CPU can read what is at an address of the arena. */
static char *bytes_of(const void *addr)
{
	size_t offset = (const char *)addr - arena;

	return (pages[offset / PAGE].fd ? view : arena) + offset;
}

static int reg_through_view(void *ctx, const struct usrcache_request *what, void **handle)
{
	struct usrcache_request translated = *what;

	must(!what->provider == (bytes_of(what->addr) == what->addr));
	translated.addr = bytes_of(what->addr);
	return pipe_reg(ctx, &translated, handle);
}

static bool agrees(const struct usrcache_reg *reg, const char *addr, size_t len)
{
	struct usrcache_reg translated = *reg;

	translated.addr = bytes_of(addr) - (addr - (char *)reg->addr);
	return pipe_agrees(&translated, bytes_of(addr), len);
}

static bool finds_right_bytes(struct usrcache *cache, const char *addr, size_t len)
{
	const struct usrcache_reg *reg;
	bool right;

	must(!usrcache_get(cache, addr, len, 0, &reg));
	right = agrees(reg, addr, len);
	usrcache_put(cache, reg);
	return right;
}

FIXTURE(pipe) {
	struct usrcache *cache;
};

FIXTURE_VARIANT(pipe) {
	enum usrcache_monitor monitor;
	bool without_module, keeps_device, keeps_host;
};

FIXTURE_VARIANT_ADD(pipe, kernel) { USRCACHE_MONITOR_KERNEL, false, true, true };
FIXTURE_VARIANT_ADD(pipe, manual) { USRCACHE_MONITOR_MANUAL, false, true, true };
FIXTURE_VARIANT_ADD(pipe, auto_without_module) { USRCACHE_MONITOR_AUTO, true, true, false };
FIXTURE_VARIANT_ADD(pipe, none) { USRCACHE_MONITOR_NONE, false, false, false };

FIXTURE_SETUP(pipe)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr),
		.reg = reg_through_view,
		.dereg = pipe_dereg,
		.monitor = variant->monitor,
		.max_bytes = SIZE_MAX,
	};
	struct rlimit files;

	make_arena();
	gpu_init(&gpu, &attr);
	/* With no descriptor to be had, the module's device cannot be opened. */
	must(!getrlimit(RLIMIT_NOFILE, &files));
	if (variant->without_module)
		must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 0, files.rlim_max }));
	ASSERT_EQ(0, usrcache_create(&attr, &self->cache));
	must(!setrlimit(RLIMIT_NOFILE, &files));
	ASSERT_EQ(variant->monitor ?: USRCACHE_MONITOR_NONE, STAT(monitor));
}

FIXTURE_TEARDOWN(pipe)
{
	EXPECT_EQ(0, usrcache_destroy(self->cache));
}

#define FINDS(first, count) finds_right_bytes(self->cache, AT(first), (count) * PAGE)

TEST(module_cannot_watch_it)
{
	uint64_t id;

	make_arena();
	gpu_init(&gpu, &(struct usrcache_attr) {});
	allocate(0, 4);
	EXPECT_GT(0, dev_watch(dev_open(), arena, PAGE, 0, &id));
}

TEST_F(pipe, allocation_at_the_same_address)
{
	for (int round = 1; round <= 3; round++) {
		allocate(0, 8);
		for (int page = 0; page < 8; page++)
			ASSERT_TRUE(FINDS(page, 1));
		EXPECT_EQ(variant->keeps_device ? round : 8 * round, STAT(registrations));
	}
}

/* This also shows that the judge can tell. */
TEST_F(pipe, held_registration_keeps_the_old_bytes_and_says_so)
{
	const struct usrcache_reg *held;

	allocate(0, 4);
	ASSERT_EQ(0, usrcache_get(self->cache, arena, PAGE, 0, &held));
	EXPECT_EQ(variant->keeps_device ? 0 : -ESTALE, usrcache_check(self->cache, held));
	allocate(0, 4);
	EXPECT_FALSE(agrees(held, arena, PAGE));
	EXPECT_EQ(-ESTALE, usrcache_check(self->cache, held));
	EXPECT_TRUE(FINDS(0, 1));
	usrcache_put(self->cache, held);
}

TEST_F(pipe, one_part_of_a_span_is_remapped)
{
	for (int part = 0; part < 4; part++)
		allocate(2 * part, 2);
	for (int part = 0; part < 4; part++) {
		ASSERT_TRUE(FINDS(1, 6) && FINDS(1, 6));
		allocate(2 * part, 2);
	}
	EXPECT_TRUE(FINDS(1, 6));
	EXPECT_EQ(variant->keeps_device ? 4 : 0, STAT(device_hits));
}

TEST_F(pipe, host_and_device_memory_take_turns_at_an_address)
{
	for (int round = 0; round < 3; round++) {
		allocate(0, 4);
		ASSERT_TRUE(FINDS(1, 2) && FINDS(1, 2));

		gpu_free(&gpu, arena, 4 * PAGE);
		close(pages[0].fd);
		memset(pages, 0, sizeof(pages));
		fill(map_anon(arena, 4 * PAGE), 4 * PAGE, 100 + round);
		ASSERT_TRUE(FINDS(1, 2) && FINDS(1, 2));

		/* It is the host memory's going that a MANUAL cache must be told of. */
		map_at(arena, 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		if (variant->monitor == USRCACHE_MONITOR_MANUAL)
			usrcache_invalidate(self->cache, arena, 4 * PAGE);
	}
	EXPECT_EQ(3 * variant->keeps_device, STAT(device_hits));
	EXPECT_EQ(3 * variant->keeps_host, STAT(hits) - STAT(device_hits));
}

/* Soft-RoCE has no dma-buf. The linker sends the library's calls of these two here. */
__typeof__(ibv_reg_dmabuf_mr) __real_ibv_reg_dmabuf_mr;
int __real_ibv_dofork_range(void *base, size_t size);

static struct {
	bool is_real;
	int export_error;
	int refusals, refusal;	/* so many calls fail, with this errno */
	long exports, calls, doforks;
} dmabuf;

struct ibv_mr *__wrap_ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	struct ibv_mr *mr;
	char *map;

	dmabuf.calls++;
	if (dmabuf.is_real)
		return __real_ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access);
	if (dmabuf.refusals > 0) {
		dmabuf.refusals--;
		errno = dmabuf.refusal;
		return NULL;
	}
	map = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	must(map != MAP_FAILED && offset % PAGE == iova % PAGE);
	mr = ibv_reg_mr_iova2(pd, map + offset, length, iova, access);
	must(mr && !munmap(map, offset + length));
	mr->addr = (void *)offset;
	return mr;
}

int __wrap_ibv_dofork_range(void *base, size_t size)
{
	dmabuf.doforks++;
	return __real_ibv_dofork_range(base, size);
}

static int export_dmabuf(void *ctx, const void *addr, size_t len, int *fd, uint64_t *offset)
{
	size_t page = ((const char *)addr - arena) / PAGE;

	dmabuf.exports++;
	if (dmabuf.export_error)
		return dmabuf.export_error;
	*fd = dup(pages[page].fd);
	*offset = (const char *)addr - AT(pages[page].first);
	return 0;
}

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	must(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

FIXTURE(verbs) {
	struct ibv_pd *pd;
	struct adapter adapter;
	struct usrcache *cache;
	int descriptors;
};

FIXTURE_SETUP(verbs)
{
	struct usrcache_attr attr = { .size = sizeof(attr) };

	self->pd = loopback_open_pd(NULL);
	if (!self->pd)
		SKIP(return, "needs an RDMA device");
	adapter_open(&self->adapter, self->pd);
	make_arena();
	gpu_init(&gpu, &attr);
	gpu.provider.export_dmabuf = export_dmabuf;
	ASSERT_EQ(0, usrcache_verbs_create(self->pd, &attr, &self->cache));
	allocate(0, 8);
	allocate(8, 8);
	self->descriptors = count_descriptors();
}

FIXTURE_TEARDOWN(verbs)
{
	EXPECT_EQ(self->descriptors, count_descriptors());
	EXPECT_EQ(0, usrcache_destroy(self->cache));
	adapter_close(&self->adapter);
	/* This fails while any region is left. */
	EXPECT_EQ(0, ibv_dealloc_pd(self->pd));
}

static bool sends(struct adapter *adapter, struct usrcache *cache, char *addr, size_t len,
		  unsigned int flags)
{
	struct usrcache_request request = { .size = sizeof(request), .addr = addr, .len = len, .flags = flags };
	const struct usrcache_reg *reg;
	bool right;

	must(!usrcache_get_ex(cache, &request, &reg));
	right = usrcache_verbs_mr(reg)->addr == reg->addr &&
		!loopback_rdma(&adapter->link, IBV_WR_RDMA_WRITE, addr, usrcache_verbs_lkey(reg),
			       adapter->inbox->addr, adapter->inbox->rkey, len) &&
		!memcmp(adapter->inbox->addr, bytes_of(addr), len);
	usrcache_put(cache, reg);
	return right;
}

#define SENDS(addr, len, flags) sends(&self->adapter, self->cache, addr, len, flags)

/* As a peer memory module does, it lets ibv_reg_mr() find the first allocation by its address. */
static void reallocate_reachably(void)
{
	allocate(0, 8);
	map_at(arena, 8 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, pages[0].fd);
}

TEST_F(verbs, registers_through_a_dmabuf)
{
	for (int round = 1; round <= 3; round++) {
		allocate(0, 8);
		ASSERT_TRUE(SENDS(AT(2) + 3, 100, 0) && SENDS(AT(6), 2 * PAGE, 0));
		EXPECT_EQ(round, STAT(registrations));
	}
	EXPECT_TRUE(SENDS(AT(11) + 5, 100, USRCACHE_GET_PRIVATE));
	EXPECT_EQ(4, STAT(dmabuf_registrations));
	/* libibverbs has not counted such a region for fork, so there is nothing to undo. */
	EXPECT_EQ(0, dmabuf.doforks);
}

TEST_F(verbs, falls_back_where_the_adapter_has_no_dmabuf)
{
	dmabuf.is_real = true;
	for (int round = 1; round <= 3; round++) {
		reallocate_reachably();
		ASSERT_TRUE(SENDS(AT(2) + 3, 100, 0) && SENDS(AT(6), 2 * PAGE, 0));
		EXPECT_EQ(round, dmabuf.calls);
	}
	EXPECT_EQ(3, STAT(device_registrations));
	EXPECT_EQ(0, STAT(dmabuf_registrations) + STAT(reg_failures));
	EXPECT_EQ(3, dmabuf.doforks);
}

TEST_F(verbs, falls_back_where_the_provider_cannot_export)
{
	dmabuf.export_error = -ENOMEM;
	reallocate_reachably();
	EXPECT_TRUE(SENDS(arena, PAGE, 0));
	EXPECT_EQ(1, dmabuf.exports);
	EXPECT_EQ(0, dmabuf.calls);
}

TEST_F(verbs, flags_that_a_dmabuf_cannot_take_go_by_address)
{
	reallocate_reachably();
	EXPECT_EQ(0, touch(self->cache, arena, PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	EXPECT_EQ(0, dmabuf.calls);
}

TEST_F(verbs, fails_where_neither_way_works)
{
	dmabuf.is_real = true;
	EXPECT_EQ(-EFAULT, touch(self->cache, arena, PAGE, 0));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "peer memory"));
	EXPECT_LT(0, dmabuf.exports);
}

TEST_F(verbs, full_window_is_a_shortage_though_the_fallback_says_otherwise)
{
	ASSERT_TRUE(SENDS(AT(8), PAGE, 0));
	dmabuf.refusal = ENOMEM;
	dmabuf.refusals = 1000;
	EXPECT_EQ(-ENOMEM, touch(self->cache, arena, PAGE, 0));
	EXPECT_EQ(1, STAT(device_evictions));

	dmabuf.refusals = 0;
	ASSERT_TRUE(SENDS(AT(8), PAGE, 0));
	dmabuf.refusals = 1;
	EXPECT_TRUE(SENDS(arena, PAGE, 0));
	EXPECT_EQ(8 * PAGE, STAT(device_bytes));
}

TEST_HARNESS_MAIN
