// SPDX-License-Identifier: GPL-2.0-only
/*
 * Plain verbs under the preload library with USRCACHE_RUN_GPU=rocm,cuda, on a real device. The
 * stand-in for libusrcache-gpu lies beside the preload library, and claims what we tell it to.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "../../examples/loopback.h"
#include "core/util.h"
#include "counts.h"
#include "helpers/harness.h"
#include "helpers/util.h"
#include "nvidia.h"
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

/* The requests by which CUDA allocates, and which of their words is the status. */
static const struct {
	unsigned int request, status;
} allocations[] = { { 0xc020462b, 7 }, { 0xc030462b, 10 }, { 0xc0b8464a, 5 } };

static struct {
	unsigned int status;
	uint32_t refusal;
	uint64_t room;		/* it refuses while more bytes than this are registered */
	int requests;
} driver;

/* Word 2 stands for a field that is both read and written. */
static void serve_allocation(uint32_t *words)
{
	driver.requests++;
	if (words[2]++)
		words[driver.status] = NV_ERR_INVALID_ARGUMENT;
	else
		words[driver.status] = counts()->pinned_bytes > driver.room ? driver.refusal : NV_OK;
}

/* As CUDA might, this holds the lock that the provider's calls need. So the releaser is no help. */
static uint32_t ask_driver(size_t form, uint64_t room, uint32_t refusal)
{
	uint32_t words[46] = {};

	driver = (__typeof__(driver)) { allocations[form].status, refusal, room, 0 };
	nvidia_serve = serve_allocation;
	pthread_mutex_lock(&rig.gpu->lock);
	must(!ioctl(NVIDIA_FD, allocations[form].request, words));
	pthread_mutex_unlock(&rig.gpu->lock);
	return words[driver.status];
}

TEST(freed_allocation_gives_way_to_the_next)
{
	uint64_t pinned;

	open_rig();
	pinned = counts()->pinned_bytes;
	for (size_t form = 0; form < ARRAY_SIZE(allocations); form++) {
		allocate(form);
		ASSERT_TRUE(sends(rig.buffer, LEN, LOCAL));
		gpu_free(rig.gpu, rig.buffer, LEN);
		EXPECT_EQ(NV_OK, ask_driver(form, pinned, NV_ERR_NO_MEMORY));
	}
}

TEST(full_gpu_costs_only_its_idle_entries)
{
	struct ibv_mr *held;
	uint64_t pinned;

	open_rig();
	allocate(1);
	held = ibv_reg_mr(rig.pd, rig.buffer, LEN, LOCAL);
	ASSERT_NE(NULL, held);
	pinned = counts()->pinned_bytes;
	rig.buffer = NULL;
	allocate(2);
	ASSERT_TRUE(sends(rig.buffer, LEN, LOCAL));

	EXPECT_EQ(NV_OK, ask_driver(0, UINT64_MAX, NV_ERR_NO_MEMORY));
	EXPECT_EQ(NV_ERR_INVALID_ARGUMENT, ask_driver(0, 0, NV_ERR_INVALID_ARGUMENT));
	EXPECT_EQ(1, driver.requests);
	EXPECT_EQ(pinned + LEN, counts()->pinned_bytes);

	/* open_rig() has left an idle entry of host memory, which must stay too. */
	EXPECT_EQ(NV_ERR_NO_MEMORY, ask_driver(0, 0, NV_ERR_NO_MEMORY));
	EXPECT_EQ(pinned, counts()->pinned_bytes);
	EXPECT_TRUE(sends(held->addr, LEN, LOCAL));
	EXPECT_EQ(1, HITS());
}

/* The entry that the last call left is deregistered. */
static void replace_host_entry(void)
{
	rig.buffer = map_anon(rig.buffer, LEN);
	must(!ibv_dereg_mr(ibv_reg_mr(rig.pd, rig.buffer, LEN, LOCAL)));
}

/* Each of the driver's answers comes with a release of host memory, as from a busy thread. */
static void refuse_and_release(uint32_t *words)
{
	driver.requests++;
	words[allocations[0].status] = NV_ERR_NO_MEMORY;
	replace_host_entry();
}

TEST(releases_of_host_memory_do_not_prolong_a_refusal)
{
	uint32_t words[46] = {};

	open_rig();
	replace_host_entry();
	nvidia_serve = refuse_and_release;
	must(!ioctl(NVIDIA_FD, allocations[0].request, words));
	EXPECT_EQ(NV_ERR_NO_MEMORY, words[allocations[0].status]);
	EXPECT_GE(3, driver.requests);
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
