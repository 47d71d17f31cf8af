// SPDX-License-Identifier: GPL-2.0-only
/* Plain verbs under the preload library, on a real device. USRCACHE_RUN_REMOTE may be set. */
#include <fcntl.h>
#include <pthread.h>

#include "../../examples/loopback.h"
#include "counts.h"
#include "helpers/harness.h"
#include "helpers/util.h"

#define LEN (8 * PAGE)
#define LOCAL IBV_ACCESS_LOCAL_WRITE
#define REMOTE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

/* Before the harness forks, so that each test need not load every provider again. */
static __attribute__((constructor)) void load_providers(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
}

static bool mode_is(const char *mode)
{
	return !strcmp(getenv("USRCACHE_RUN_REMOTE") ?: "none", mode);
}

FIXTURE(verbs) {
	struct ibv_pd *pd;
	struct loopback link;
	struct ibv_mr *inbox;	/* never cached, and so is the judge */
	char *buffer;
};

typedef FIXTURE_DATA(verbs) verbs_fixture;

FIXTURE_SETUP(verbs)
{
	limit_memlock(64 * LEN);
	self->pd = loopback_open_pd(NULL);
	ASSERT_NE(NULL, self->pd);
	ASSERT_EQ(0, loopback_create(&self->link, self->pd));
	self->inbox = ibv_reg_mr(self->pd, map_anon(NULL, LEN), LEN, REMOTE | IBV_ACCESS_MW_BIND);
	ASSERT_NE(NULL, self->inbox);
	self->buffer = map_anon(NULL, LEN);
	fill(self->buffer, LEN, 1);
}

FIXTURE_TEARDOWN(verbs)
{
	struct ibv_context *context = self->pd->context;

	loopback_destroy(&self->link);
	EXPECT_EQ(0, ibv_dereg_mr(self->inbox));
	EXPECT_EQ(0, ibv_dealloc_pd(self->pd));
	EXPECT_EQ(0, ibv_close_device(context));
	EXPECT_EQ(0, read_field("/proc/self/status", "VmPin:"));
	EXPECT_EQ(0, counts()->pinned_bytes);
}

/* What the cache has had the device register: all but the inbox. */
#define REGISTRATIONS() (counts()->registrations - 1)

static bool sends(verbs_fixture *self, const struct ibv_mr *mr)
{
	return !loopback_rdma(&self->link, IBV_WR_RDMA_WRITE, mr->addr, mr->lkey, self->inbox->addr,
			      self->inbox->rkey, mr->length) &&
	       !memcmp(self->inbox->addr, mr->addr, mr->length);
}

static bool takes_remote_write(verbs_fixture *self, void *addr, uint32_t rkey)
{
	return !loopback_rdma(&self->link, IBV_WR_RDMA_WRITE, self->inbox->addr, self->inbox->lkey,
			      addr, rkey, 1);
}

static bool registers_and_sends(verbs_fixture *self, void *addr, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(self->pd, addr, len, access);

	return mr && sends(self, mr) && !ibv_dereg_mr(mr);
}

TEST_F(verbs, each_call_gets_a_region_of_its_own)
{
	void *addrs[] = { self->buffer, self->buffer + 3, self->buffer + PAGE + 5, self->buffer };
	size_t lens[] = { LEN, 100, 2 * PAGE, LEN };
	struct ibv_mr *mrs[] = {
		(ibv_reg_mr)(self->pd, addrs[0], lens[0], LOCAL),
		(ibv_reg_mr_iova)(self->pd, addrs[1], lens[1], (uintptr_t)addrs[1], LOCAL),
		ibv_reg_mr_iova2(self->pd, addrs[2], lens[2], (uintptr_t)addrs[2], LOCAL),
		ibv_reg_mr(self->pd, addrs[3], lens[3], LOCAL),
	};

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		ASSERT_NE(NULL, mrs[i]);
		EXPECT_EQ(addrs[i], mrs[i]->addr);
		EXPECT_EQ(lens[i], mrs[i]->length);
		EXPECT_EQ(self->pd, mrs[i]->pd);
		EXPECT_EQ(self->pd->context, mrs[i]->context);
		EXPECT_TRUE(sends(self, mrs[i]));
		EXPECT_EQ(0, ibv_dereg_mr(mrs[i]));
	}
	EXPECT_NE(mrs[0], mrs[3]);
	EXPECT_EQ(1, REGISTRATIONS());
	EXPECT_EQ(3, HITS());
	EXPECT_EQ(LEN, counts()->peak_pinned_bytes);
	EXPECT_LT(0, counts()->registering_ns);
}

TEST_F(verbs, replaced_pages_are_registered_again)
{
	int file = memfd_create("buffer", 0);

	must(!ftruncate(file, LEN));
	must(mmap(self->buffer, LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
	     self->buffer);
	for (int i = 0; i < 6; i++) {
		if (i == 2)
			must(!fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, PAGE));
		if (i == 4)
			map_anon(self->buffer, LEN);
		fill(self->buffer, LEN, i);
		EXPECT_TRUE(registers_and_sends(self, self->buffer, LEN, 0));
	}
	EXPECT_EQ(3, REGISTRATIONS());
}

TEST_F(verbs, rights_are_never_widened)
{
	struct ibv_mr *mr;

	ASSERT_TRUE(registers_and_sends(self, self->buffer, LEN, REMOTE | IBV_ACCESS_REMOTE_READ));
	for (int i = 0; i < 2; i++) {
		mr = ibv_reg_mr(self->pd, self->buffer, LEN, i ? LOCAL : IBV_ACCESS_REMOTE_READ);
		ASSERT_NE(NULL, mr);
		EXPECT_FALSE(takes_remote_write(self, self->buffer, mr->rkey));
		EXPECT_EQ(0, ibv_dereg_mr(mr));
	}
}

TEST_F(verbs, remote_key_reaches_what_the_mode_says)
{
	char *addr = self->buffer + 100;
	struct ibv_mr *mr;
	uint32_t rkey;

	ASSERT_TRUE(registers_and_sends(self, self->buffer, LEN, REMOTE));
	ASSERT_TRUE(registers_and_sends(self, addr, 50, REMOTE));
	mr = ibv_reg_mr(self->pd, addr, 50, REMOTE);
	ASSERT_NE(NULL, mr);
	rkey = mr->rkey;
	EXPECT_TRUE(takes_remote_write(self, addr + 49, rkey));
	EXPECT_EQ(mode_is("pages"), takes_remote_write(self, addr + 50, rkey));
	EXPECT_EQ(mode_is("pages"), takes_remote_write(self, addr - 1, rkey));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
	EXPECT_EQ(!mode_is("none"), takes_remote_write(self, addr, rkey));
	EXPECT_EQ(mode_is("pages") ? 1 : mode_is("exact") ? 2 : 3, REGISTRATIONS());
	EXPECT_EQ(mode_is("none") ? 3 : 0, counts()->uncached[USRC_REMOTE_RIGHTS]);
}

TEST_F(verbs, key_does_not_reach_the_next_owner_of_its_memory)
{
	char *object = malloc(PAGE);
	uintptr_t address = (uintptr_t)object;
	struct ibv_mr *mr = ibv_reg_mr(self->pd, memset(object, 0, PAGE), PAGE, REMOTE);
	uint32_t rkey;

	must(mr);
	rkey = mr->rkey;
	EXPECT_EQ(0, ibv_dereg_mr(mr));
	free(object);
	object = malloc(PAGE);
	must((uintptr_t)object == address);
	EXPECT_EQ(!mode_is("none"), takes_remote_write(self, object, rkey));
	free(object);
}

static bool registers(verbs_fixture *self, void *addr, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(self->pd, addr, len, access);

	return mr && !ibv_dereg_mr(mr);
}

TEST_F(verbs, right_that_was_taken_away_is_not_registered)
{
	char *other = map_anon(NULL, LEN), *many = map_anon(NULL, 100 * PAGE);

	ASSERT_TRUE(registers(self, other, LEN, LOCAL));
	for (int way = 0; way < 4; way++) {
		char *page = self->buffer + way * PAGE;

		ASSERT_TRUE(registers(self, self->buffer, LEN, LOCAL));
		ASSERT_TRUE(registers(self, self->buffer, LEN, LOCAL));
		/* The last way comes after more calls than the library has room to note. */
		for (int i = 0; way == 3 && i < 100; i++)
			must(!mprotect(many + i * PAGE, PAGE, PROT_READ));
		must(!(way == 1 ? pkey_mprotect(page, PAGE, PROT_READ, -1) :
		       way == 2 ? syscall(SYS_mprotect, page, PAGE, PROT_NONE) : mprotect(page, 1, PROT_READ)));
		EXPECT_FALSE(registers(self, self->buffer, LEN, LOCAL));
		must(!mprotect(page, PAGE, PROT_READ | PROT_WRITE));
		ASSERT_TRUE(registers(self, other, LEN, LOCAL));
		EXPECT_EQ(2 + way + (way == 3), REGISTRATIONS());
	}
}

TEST_F(verbs, another_iova_goes_straight_through)
{
	for (int i = 0; i < 2; i++) {
		struct ibv_mr *mr = ibv_reg_mr_iova2(self->pd, self->buffer, LEN, 16 * PAGE, REMOTE);

		ASSERT_NE(NULL, mr);
		EXPECT_TRUE(takes_remote_write(self, (void *)(16 * PAGE), mr->rkey));
		EXPECT_EQ(0, ibv_dereg_mr(mr));
	}
	EXPECT_EQ(1 + 2, counts()->uncached[USRC_SPECIAL_REQUEST]);
}

TEST_F(verbs, errors_are_libibverbs_own)
{
	char *read_only = map_anon(NULL, LEN), *large = map_anon(NULL, 65 * LEN);
	const struct {
		void *addr;
		size_t len;
		unsigned int access;
		int error;
	} cases[] = {
		{ self->buffer, LEN, LOCAL, EFAULT },
		{ read_only, LEN, LOCAL, EFAULT },
		{ NULL, LEN, 0, EFAULT },
		{ read_only, LEN, IBV_ACCESS_REMOTE_WRITE, EINVAL },
		{ read_only, LEN, 1 << 19, EINVAL },
		{ large, 65 * LEN, 0, ENOMEM },
	};

	ASSERT_TRUE(registers_and_sends(self, self->buffer, LEN, LOCAL));
	must(!munmap(self->buffer + PAGE, PAGE) && !mprotect(read_only, LEN, PROT_READ));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct ibv_mr *mr = ibv_reg_mr(self->pd, cases[i].addr, cases[i].len, cases[i].access);
		int error = errno;

		EXPECT_EQ(NULL, mr);
		EXPECT_EQ(cases[i].error, error);
	}
}

TEST_F(verbs, what_is_not_cached_says_why)
{
	char *large = map_anon(NULL, 16 * LEN + PAGE);
	struct ibv_mr *held = ibv_reg_mr(self->pd, large, 16 * LEN, 0);

	/* The cache may keep a quarter of the limit, and that is in use. */
	ASSERT_NE(NULL, held);
	EXPECT_TRUE(registers_and_sends(self, self->buffer, LEN, 0));
	EXPECT_EQ(0, ibv_dereg_mr(held));
	EXPECT_EQ(0, ibv_dereg_mr(ibv_reg_mr(self->pd, large, 16 * LEN + 1, 0)));
	EXPECT_EQ(2, counts()->uncached[USRC_OVER_LIMIT]);
	EXPECT_EQ(3, REGISTRATIONS());
}

TEST_F(verbs, window_on_a_plain_region_is_refused_as_ever)
{
	struct ibv_mw *window = ibv_alloc_mw(self->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { self->inbox, (uintptr_t)self->inbox->addr, LEN, IBV_ACCESS_REMOTE_READ },
	};
	struct ibv_wc done;

	ASSERT_NE(NULL, window);
	for (int plain = 0; plain < 2; plain++) {
		if (plain) {
			bind.bind_info.mr = ibv_reg_mr(self->pd, self->buffer, LEN, LOCAL);
			bind.bind_info.addr = (uintptr_t)self->buffer;
		}
		ASSERT_EQ(0, ibv_bind_mw(self->link.sender, window, &bind));
		ASSERT_TRUE(eventually(ibv_poll_cq(self->link.cq, 1, &done) == 1));
		EXPECT_EQ(!plain, done.status == IBV_WC_SUCCESS);
	}
	EXPECT_EQ(0, ibv_dealloc_mw(window));
	EXPECT_EQ(0, ibv_dereg_mr(bind.bind_info.mr));
}

/* Providers look at these, just behind the struct: its type, and its access. */
TEST_F(verbs, region_looks_real_from_behind)
{
	struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer, LEN, LOCAL);

	ASSERT_NE(NULL, mr);
	EXPECT_EQ(((const int *)(self->inbox + 1))[0], ((const int *)(mr + 1))[0]);
	EXPECT_EQ(LOCAL, ((const int *)(mr + 1))[1]);
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

/* soft-RoCE's provider refuses this call, unless rereg.so stands in for it. */
TEST_F(verbs, rereg_answers_as_for_a_real_region_and_spares_others)
{
	bool supported = strstr(getenv("LD_PRELOAD") ?: "", "rereg.so");
	struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer, LEN, LOCAL);
	struct ibv_mr *other = ibv_reg_mr(self->pd, self->buffer, LEN, LOCAL);
	int expected = supported ? 0 : IBV_REREG_MR_ERR_CMD;
	char *elsewhere = map_anon(NULL, LEN);

	ASSERT_TRUE(mr && other);
	EXPECT_EQ(expected, ibv_rereg_mr(self->inbox, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, REMOTE));
	EXPECT_EQ(expected, ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, REMOTE));
	EXPECT_TRUE(sends(self, mr));
	EXPECT_EQ(supported, takes_remote_write(self, self->buffer, mr->rkey));
	EXPECT_FALSE(takes_remote_write(self, self->buffer, other->rkey));

	/* Both move, one for the second time, and one from pages that have gone. */
	must(!munmap(self->buffer, LEN));
	fill(elsewhere, LEN, 2);
	for (int i = 0; i < 2; i++) {
		struct ibv_mr *moved = i ? other : mr;

		EXPECT_EQ(expected, ibv_rereg_mr(moved, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
						 elsewhere, PAGE, 0));
		EXPECT_EQ(supported ? elsewhere : self->buffer, moved->addr);
		EXPECT_TRUE(!supported || sends(self, moved));
		EXPECT_EQ(0, ibv_dereg_mr(moved));
	}
}

TEST_F(verbs, rereg_ends_the_key_that_it_replaces)
{
	bool supported = strstr(getenv("LD_PRELOAD") ?: "", "rereg.so");
	struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer, LEN, REMOTE);
	uint32_t rkey;

	ASSERT_NE(NULL, mr);
	rkey = mr->rkey;
	EXPECT_EQ(supported, !ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, LOCAL));
	EXPECT_EQ(!supported, takes_remote_write(self, self->buffer, rkey));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

TEST_F(verbs, domain_goes_when_it_would_have)
{
	for (int i = 0; i < 3; i++) {
		struct ibv_pd *pd = ibv_alloc_pd(self->pd->context);
		struct ibv_mr *mr = ibv_reg_mr(pd, self->buffer, LEN, 0);

		ASSERT_NE(NULL, mr);
		EXPECT_EQ(EBUSY, ibv_dealloc_pd(pd));
		EXPECT_EQ(0, ibv_dereg_mr(mr));
		EXPECT_EQ(0, ibv_dealloc_pd(pd));
	}
	EXPECT_EQ(3, REGISTRATIONS());
}

TEST_F(verbs, closing_a_device_forgets_its_domains)
{
	for (int i = 0; i < 3; i++) {
		struct ibv_pd *pd = loopback_open_pd(NULL);

		EXPECT_EQ(0, ibv_dereg_mr(ibv_reg_mr(pd, self->buffer, LEN, 0)));
		EXPECT_EQ(0, ibv_close_device(pd->context));
	}
	EXPECT_EQ(3, REGISTRATIONS());
}

static int close_with_a_region_left(char *buffer, bool free_domain_first)
{
	long pinned = read_field("/proc/self/status", "VmPin:");
	struct ibv_pd *pd = loopback_open_pd(NULL);

	must(ibv_reg_mr(pd, buffer, LEN, 0));
	must(!free_domain_first || ibv_dealloc_pd(pd) == EBUSY);
	must(!ibv_close_device(pd->context));
	return read_field("/proc/self/status", "VmPin:") != pinned || counts()->pinned_bytes;
}

TEST_F(verbs, closing_a_device_unpins_the_regions_that_were_left)
{
	EXPECT_EQ(0, close_with_a_region_left(self->buffer, false));
	EXPECT_EQ(0, close_with_a_region_left(self->buffer, true));
}

TEST_F(verbs, domains_that_would_not_go_leave_room_for_others)
{
	struct ibv_pd *pd = ibv_alloc_pd(self->pd->context);

	for (int i = 0; i < 1100; i++) {
		struct ibv_mr *mr = ibv_reg_mr(pd, self->buffer, 1, 0);

		ASSERT_NE(NULL, mr);
		ASSERT_EQ(EBUSY, ibv_dealloc_pd(pd));
		ASSERT_EQ(0, ibv_dereg_mr(mr));
	}
	EXPECT_EQ(0, ibv_dealloc_pd(pd));
	EXPECT_EQ(0, counts()->uncached[USRC_NO_RESOURCES]);
}

/* The region now belongs to whichever process imports it, which may deregister it. */
TEST_F(verbs, unimported_region_is_not_served_again)
{
	struct ibv_pd *pd = loopback_open_pd(NULL);
	struct ibv_mr *mr = ibv_reg_mr(pd, self->buffer, LEN, 0);

	ASSERT_NE(NULL, mr);
	ibv_unimport_mr(mr);
	EXPECT_EQ(0, ibv_dereg_mr(ibv_reg_mr(pd, self->buffer, LEN, 0)));
	EXPECT_EQ(0, HITS());
	EXPECT_EQ(0, ibv_close_device(pd->context));
}

TEST_F(verbs, success_leaves_errno_alone)
{
	struct ibv_mr *mr;

	errno = EDOM;
	mr = ibv_reg_mr(self->pd, self->buffer, LEN, 0);
	must(errno == EDOM);
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

/* soft-RoCE pins nothing for a queue, so a region that we do not serve takes the place of one. */
TEST_F(verbs, idle_entries_give_way_to_any_other_command)
{
	char *idle = map_anon(NULL, 16 * LEN), *large = map_anon(NULL, 60 * LEN);
	struct ibv_mr *mr;

	for (int i = 0; i < 16; i++)
		ASSERT_EQ(0, ibv_dereg_mr(ibv_reg_mr(self->pd, idle + i * LEN, LEN, 0)));
	ASSERT_EQ(16 * LEN, counts()->pinned_bytes);
	mr = ibv_reg_mr(self->pd, large, 60 * LEN, IBV_ACCESS_MW_BIND);
	ASSERT_NE(NULL, mr);
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

static int use_verbs_in_child(struct ibv_mr *inherited, char *buffer)
{
	struct ibv_pd *pd = loopback_open_pd(NULL);

	for (int i = 0; i < 2; i++)
		must(!ibv_dereg_mr(ibv_reg_mr(pd, buffer, LEN, 0)));
	return HITS() != 1 || ibv_dereg_mr(inherited);
}

TEST_F(verbs, child_has_caches_and_counts_of_its_own)
{
	struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer, LEN, 0);

	ASSERT_NE(NULL, mr);
	EXPECT_EQ(0, in_child(_exit(use_verbs_in_child(mr, self->buffer))));
	fill(self->buffer, LEN, 2);
	EXPECT_TRUE(sends(self, mr));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
	EXPECT_EQ(0, HITS());
}

#define THREADS 4
#define CALLS 2000

static void *register_often(void *arg)
{
	const verbs_fixture *self = arg;

	for (int i = 0; i < CALLS; i++) {
		struct ibv_mr *mr = ibv_reg_mr(self->pd, self->buffer + i, 1 + i, 0);

		must(mr && mr->addr == self->buffer + i && !ibv_dereg_mr(mr));
	}
	return NULL;
}

TEST_F(verbs, threads_lose_no_count)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		must(!pthread_create(&threads[i], NULL, register_often, self));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(1 + THREADS * CALLS, HITS() + counts()->misses);
	EXPECT_GE(THREADS, REGISTRATIONS());
}

TEST_HARNESS_MAIN
