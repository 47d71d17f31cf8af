// SPDX-License-Identifier: GPL-2.0-only
/*
 * Plain verbs under the preload library with USRCACHE_RUN_GPU=rocm,cuda, on a real device. The
 * stand-in for libusrcache-gpu lies beside the preload library, and claims what we tell it to.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "../../examples/loopback.h"
#include "core/util.h"
#include "counts.h"
#include "helpers/harness.h"
#include "helpers/util.h"
#include "report/summary.h"
#include "tests/fake_gpu.h"

#define LEN (8 * PAGE)
#define LOCAL IBV_ACCESS_LOCAL_WRITE
#define REMOTE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

/* Before the harness forks, so that each test need not load every provider again. */
static __attribute__((constructor)) void load_providers(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
}

static struct {
	struct ibv_pd *pd;
	struct loopback link;
	struct ibv_mr *inbox;	/* never cached, and so is the judge */
	struct fake_gpu *gpu;	/* NULL if the preload library has not loaded it */
	char *buffer;
} rig;

static void open_rig(void)
{
	void *library;

	rig.pd = loopback_open_pd(NULL);
	must(rig.pd && !loopback_create(&rig.link, rig.pd));
	rig.inbox = ibv_reg_mr(rig.pd, map_anon(NULL, LEN), LEN, REMOTE | IBV_ACCESS_MW_BIND);
	must(rig.inbox && !ibv_dereg_mr(ibv_reg_mr(rig.pd, rig.inbox->addr, 1, LOCAL)));
	library = dlopen(USRC_GPU_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
	rig.gpu = library ? dlsym(library, "standin_gpu") : NULL;
}

/* All but those of open_rig(). */
#define REGISTRATIONS() (counts()->registrations - 2)

static void allocate(uint64_t seed)
{
	must(rig.gpu);
	rig.buffer = map_anon(rig.buffer, LEN);
	fill(rig.buffer, LEN, seed);
	gpu_alloc(rig.gpu, rig.buffer, LEN, 0);
}

static bool sends(void *addr, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(rig.pd, addr, len, access);

	return mr && mr->addr == addr && mr->length == len &&
	       !loopback_rdma(&rig.link, IBV_WR_RDMA_WRITE, addr, mr->lkey, rig.inbox->addr,
			      rig.inbox->rkey, len) &&
	       !memcmp(rig.inbox->addr, addr, len) && !ibv_dereg_mr(mr);
}

TEST(library_is_loaded_only_if_asked_for)
{
	open_rig();
	EXPECT_EQ(!!getenv(USRC_GPU_VARIABLE), !!rig.gpu);
	EXPECT_EQ(!!rig.gpu, counts()->gpu_providers);
}

TEST(allocation_is_served_until_it_is_freed)
{
	open_rig();
	for (int round = 1; round <= 3; round++) {
		allocate(round);
		for (int page = 0; page < 8; page++) {
			ASSERT_TRUE(sends(rig.buffer + page * PAGE + 5, 100, LOCAL));
			ASSERT_TRUE(sends(rig.buffer + 7, PAGE, REMOTE));
		}
		EXPECT_EQ(2 * round, REGISTRATIONS());
		EXPECT_EQ(14 * round, HITS());
	}
}

/* No change to the address space shows this, so the module reports nothing. */
TEST(freed_allocation_is_let_go_with_no_call)
{
	uint64_t pinned;

	open_rig();
	allocate(1);
	pinned = counts()->pinned_bytes;
	ASSERT_TRUE(sends(rig.buffer, LEN, LOCAL));
	ASSERT_EQ(pinned + LEN, counts()->pinned_bytes);
	gpu_free(rig.gpu, rig.buffer, LEN);
	EXPECT_TRUE(eventually(counts()->pinned_bytes == pinned));
}

/* The provider holds its lock meanwhile, as CUDA might. So the releaser is no help. */
TEST(allocation_is_let_go_within_its_free)
{
	uint64_t pinned;
	char *other;

	open_rig();
	rig.gpu->calls_on_free = 1;
	allocate(1);
	other = rig.buffer;
	ASSERT_TRUE(sends(other, LEN, LOCAL));
	pinned = counts()->pinned_bytes;

	rig.buffer = NULL;
	allocate(2);
	ASSERT_TRUE(sends(rig.buffer, LEN, LOCAL) && sends(rig.buffer + PAGE, PAGE, REMOTE));
	ASSERT_EQ(pinned + LEN + PAGE, counts()->pinned_bytes);
	gpu_free(rig.gpu, rig.buffer, LEN);
	EXPECT_EQ(pinned, counts()->pinned_bytes);
	EXPECT_TRUE(sends(other, LEN, LOCAL));
	EXPECT_EQ(1, HITS());
}

/* Under qedr.so the deregistration fails, in a way that looks like a shortage. */
TEST(failed_deregistration_in_a_free_calls_no_provider)
{
	char *kept;

	open_rig();
	rig.gpu->calls_on_free = 1;
	for (int i = 0; i < 2; i++) {
		kept = rig.buffer;
		rig.buffer = NULL;
		allocate(i);
		ASSERT_TRUE(sends(rig.buffer, LEN, LOCAL));
	}
	setenv("QEDR_DEREG_FAILS", "1", 1);
	gpu_free(rig.gpu, rig.buffer, LEN);
	unsetenv("QEDR_DEREG_FAILS");
	EXPECT_TRUE(sends(kept, LEN, LOCAL));
	EXPECT_EQ(1, HITS());
}

TEST(remote_key_does_not_open_the_allocation)
{
	struct ibv_mr *mr;

	open_rig();
	allocate(1);
	mr = ibv_reg_mr(rig.pd, rig.buffer + PAGE, PAGE, REMOTE);
	ASSERT_NE(NULL, mr);
	for (int page = 0; page < 3; page++)
		EXPECT_EQ(page == 1, !loopback_rdma(&rig.link, IBV_WR_RDMA_WRITE, rig.inbox->addr,
						    rig.inbox->lkey, rig.buffer + page * PAGE, mr->rkey, 1));
}

/* The module could watch these pages, as it can some managed memory's. */
TEST(managed_memory_is_never_served)
{
	open_rig();
	allocate(1);
	gpu_alloc(rig.gpu, rig.buffer, LEN, USRCACHE_ALLOCATION_NO_CACHE);
	EXPECT_TRUE(sends(rig.buffer, LEN, 0) && sends(rig.buffer, LEN, 0));
	EXPECT_EQ(0, HITS());
	EXPECT_EQ(2, counts()->uncached[USRC_UNWATCHABLE]);
}

/* Half of it is in a domain that has gone by the time of the exit. */
static void use_and_exit(int report)
{
	struct ibv_pd *pd;

	open_rig();
	pd = ibv_alloc_pd(rig.pd->context);
	for (int i = 0; i < 6; i++) {
		if (i % 3 == 0)
			allocate(i);
		must(sends(rig.buffer, LEN, LOCAL) && !ibv_dereg_mr(ibv_reg_mr(pd, rig.buffer, 1, 0)));
	}
	must(!ibv_dealloc_pd(pd));
	dup2(report, STDERR_FILENO);
	exit(0);
}

/* It needs USRCACHE_RUN_STATS. */
TEST(report_has_device_figures)
{
	int report = memfd_create("report", 0);
	char line[2048] = "";

	ASSERT_EQ(0, in_child(use_and_exit(report)));
	ASSERT_LT(0, pread(report, line, sizeof(line) - 1, 0));
	EXPECT_NE(NULL, strstr(line, " gpu_providers=1 device_hits=8 device_misses=4 device_registrations=4 device_invalidations=2 device_evictions=0"))
		TH_LOG("%s", line);
}

TEST_HARNESS_MAIN
