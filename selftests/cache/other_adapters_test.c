// SPDX-License-Identifier: GPL-2.0-only
/*
 * Adapters that answer otherwise than soft-RoCE. This file stands in for libibverbs, and
 * gives the errors that the drivers in Linux's drivers/infiniband/hw do.
 */
#include <sys/mman.h>
#include <sys/uio.h>
#include <usrcache/verbs.h>

#include "helpers/harness.h"
#include "helpers/util.h"
#include "tests/fake.h"

#define LEN (4 * PAGE)
#define ROOM 4

#define BROADCOM 0x14e4
#define QLOGIC 0x1077

static struct {
	struct ibv_device_attr attr;
	int shortage_error;	/* once it has ROOM regions */
	int fatal_error;	/* for every call */
	long regions, calls;
	size_t longest;
} device;

static bool is_accessible(void *addr, bool write)
{
	char byte;
	struct iovec ours = { &byte, 1 }, theirs = { addr, 1 };

	return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == 1 &&
	       (!write || process_vm_writev(getpid(), &ours, 1, &theirs, 1, 0) == 1);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct ibv_mr *mr = NULL;

	device.calls++;
	if (device.fatal_error)
		errno = device.fatal_error;
	else if (!is_accessible(addr, access & IBV_ACCESS_LOCAL_WRITE))
		errno = EFAULT;
	else if (device.attr.max_mr_size && length > device.attr.max_mr_size)
		errno = ENOMEM;
	else if (device.shortage_error && device.regions >= ROOM)
		errno = device.shortage_error;
	else
		mr = malloc(sizeof(*mr));
	if (!mr)
		return NULL;
	*mr = (struct ibv_mr) { .pd = pd, .addr = addr, .length = length };
	device.regions++;
	device.longest = length > device.longest ? length : device.longest;
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	device.calls++;
	if (device.fatal_error)
		return device.fatal_error;
	device.regions--;
	free(mr);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = device.attr;
	return 0;
}

FIXTURE(adapter) {
	struct usrcache *cache;
	char *memory;
};

FIXTURE_VARIANT(adapter) {
	enum usrcache_monitor monitor;
};

/* The one has a watch to show that an address is good, and the other must find out. */
FIXTURE_VARIANT_ADD(adapter, kernel) { USRCACHE_MONITOR_KERNEL };
FIXTURE_VARIANT_ADD(adapter, manual) { USRCACHE_MONITOR_MANUAL };

static struct usrcache *make_cache(enum usrcache_monitor monitor)
{
	const struct usrcache_attr attr = { .size = sizeof(attr), .name = "other", .monitor = monitor };
	static struct ibv_pd pd;
	struct usrcache *cache;

	must(!usrcache_verbs_create(&pd, &attr, &cache));
	return cache;
}

FIXTURE_SETUP(adapter)
{
	self->memory = map_anon(NULL, 64 * LEN);
}

FIXTURE_TEARDOWN(adapter)
{
	EXPECT_EQ(0, usrcache_destroy(self->cache));
}

#define BUFFER(n) (self->memory + (n) * LEN)
#define TOUCH(n) touch(self->cache, BUFFER(n), LEN, USRCACHE_LOCAL_WRITE)
#define STAT(name) (stats_of(self->cache).name)

TEST_F(adapter, shortage_under_another_name_evicts)
{
	static const int cases[][2] = {
		{ QLOGIC, EFAULT },	/* qedr_reg_user_mr(), at the memlock limit */
		{ QLOGIC, EINVAL },	/* the same, out of regions */
		{ BROADCOM, EFAULT },	/* bnxt_re_reg_user_mr() in Linux 6.1, at the memlock limit */
		{ BROADCOM, EIO },	/* the same in 6.12, when the firmware refuses */
	};

	if (variant->monitor == USRCACHE_MONITOR_MANUAL &&
	    madvise(self->memory, PAGE, MADV_POPULATE_WRITE))
		SKIP(return, "needs MADV_POPULATE_WRITE");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		device.attr.vendor_id = cases[i][0];
		device.shortage_error = cases[i][1];
		ASSERT_EQ(0, usrcache_destroy(self->cache));
		self->cache = make_cache(variant->monitor);
		for (int n = 0; n < 3 * ROOM; n++)
			EXPECT_EQ(0, TOUCH(n));
		EXPECT_EQ(2 * ROOM, STAT(evictions));
	}
}

TEST_F(adapter, bad_address_costs_one_call_and_no_entry)
{
	device.attr.vendor_id = QLOGIC;
	self->cache = make_cache(variant->monitor);
	ASSERT_EQ(0, TOUCH(0));
	must(!mprotect(BUFFER(1), LEN, PROT_READ) && !munmap(BUFFER(2), LEN));
	EXPECT_EQ(-EFAULT, TOUCH(1));
	EXPECT_EQ(-EFAULT, TOUCH(2));
	EXPECT_EQ(3, device.calls);
	EXPECT_EQ(1, STAT(entries));
}

/* A rank for each CPU, and no fewer than eight, may take half of the adapter together. */
static int max_mr_for(int entries)
{
	int cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);

	return 2 * entries * (cpus > 8 ? cpus : 8);
}

TEST_F(adapter, small_max_mr_bounds_the_default)
{
	device.attr.max_mr = max_mr_for(4);
	self->cache = make_cache(variant->monitor);
	for (int n = 0; n < 20; n++)
		ASSERT_EQ(0, TOUCH(n));
	EXPECT_EQ(4, STAT(max_entries));
	EXPECT_EQ(4, device.regions);
}

TEST_F(adapter, caches_share_the_default_of_their_own_adapter)
{
	struct usrcache *same, *other;

	device.attr.max_mr = max_mr_for(4);
	self->cache = make_cache(variant->monitor);
	same = make_cache(variant->monitor);
	device.attr.node_guid = 1;
	other = make_cache(variant->monitor);
	for (int n = 0; n < 10; n++)
		ASSERT_EQ(0, TOUCH(n) ?: touch(same, BUFFER(n), LEN, 0) ?: touch(other, BUFFER(n), LEN, 0));
	EXPECT_EQ(4, STAT(entries) + stats_of(same).entries);
	EXPECT_EQ(8, device.regions);
	EXPECT_EQ(0, STAT(uncached) + stats_of(same).uncached);
	EXPECT_EQ(0, usrcache_destroy(same) ?: usrcache_destroy(other));
}

TEST_F(adapter, nothing_exceeds_max_mr_size)
{
	struct usrcache_request whole = { .size = sizeof(whole), .addr = BUFFER(8) + 1, .len = 3 * LEN };
	const struct usrcache_reg *regs[8];
	size_t count = ARRAY_SIZE(regs), covered;

	device.attr.max_mr = max_mr_for(50);
	device.attr.max_mr_size = LEN;
	self->cache = make_cache(variant->monitor);
	EXPECT_EQ(50 * LEN, STAT(max_bytes));

	/* These would be merged, or rounded out to whole pages. */
	ASSERT_EQ(0, TOUCH(0));
	EXPECT_EQ(0, touch(self->cache, BUFFER(0) + PAGE, LEN, USRCACHE_LOCAL_WRITE));
	EXPECT_EQ(0, touch(self->cache, BUFFER(4) + 1, LEN, 0));
	ASSERT_EQ(0, usrcache_get_pieces(self->cache, &whole, regs, &count, &covered));
	EXPECT_EQ(whole.len, covered);
	while (count)
		usrcache_put(self->cache, regs[--count]);
	EXPECT_EQ(0, STAT(reg_failures));

	/* bnxt_re calls this a shortage, but no eviction could help. */
	EXPECT_EQ(-ENOMEM, touch(self->cache, BUFFER(20), 2 * LEN, 0));
	EXPECT_EQ(0, STAT(evictions));
}

/* uverbs gives EIO for every command once it has let go of a device. */
TEST_F(adapter, removed_adapter_is_flushed_and_destroyed)
{
	const struct usrcache_reg *held;
	long calls;

	device.attr.vendor_id = BROADCOM;
	self->cache = make_cache(variant->monitor);
	for (int n = 0; n < 20; n++)
		ASSERT_EQ(0, TOUCH(n));
	ASSERT_EQ(0, usrcache_get(self->cache, BUFFER(0), LEN, 0, &held));
	device.fatal_error = EIO;

	EXPECT_EQ(-EIO, TOUCH(30));
	EXPECT_GE(3, STAT(evictions));
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(0, STAT(entries));
	EXPECT_EQ(-EIO, TOUCH(1));

	calls = device.calls;
	EXPECT_EQ(0, usrcache_destroy_ex(self->cache, USRCACHE_DESTROY_FORCE));
	self->cache = NULL;
	EXPECT_EQ(calls + 1, device.calls);
}

TEST_HARNESS_MAIN
