// SPDX-License-Identifier: GPL-2.0-only
/*
 * A peer registers an MMU notifier while its owner takes pages away. KVM does that for each new
 * virtual machine, and warns or crashes if it hears the end of an invalidation without the start.
 * A registration takes every rmap lock of the peer's, and the owner may be holding one of them.
 */
#include <linux/kvm.h>
#include <linux/mempolicy.h>

#include "driver/calls.h"
#include "helpers/harness.h"
#include "pair.h"

/* A command that loads KVM, which the tests then run once the peer has attached. */
#define LOAD_KVM "USRCACHE_TEST_LOAD_KVM"
#define TAINT_WARN (1 << 9)

/* What registers: KVM, or else the test module. */
struct newcomer {
	bool is_kvm;
	int machine;
	struct notifier *notifier;
	long arrivals;
	bool stop;
};

FIXTURE(newcomer) {
	struct pair *pair;
	struct rank *registrar;		/* a thread of the peer */
	struct newcomer *newcomer;
	struct notifier *brake;		/* holds the owner up in an invalidation */
	long taint;
};

typedef FIXTURE_DATA(newcomer) newcomer_fixture;

FIXTURE_VARIANT(newcomer) {
	bool is_kvm;
	enum relation relation;
	bool aslr;
};

FIXTURE_VARIANT_ADD(newcomer, execed) { false, EXECED, true };
FIXTURE_VARIANT_ADD(newcomer, forked) { false, FORKED, true };
FIXTURE_VARIANT_ADD(newcomer, self) { false, SELF, true };
FIXTURE_VARIANT_ADD(newcomer, execed_without_aslr) { false, EXECED, false };
FIXTURE_VARIANT_ADD(newcomer, self_without_aslr) { false, SELF, false };

FIXTURE_VARIANT_ADD(newcomer, kvm_execed) { true, EXECED, true };
FIXTURE_VARIANT_ADD(newcomer, kvm_forked) { true, FORKED, true };
FIXTURE_VARIANT_ADD(newcomer, kvm_self) { true, SELF, true };
FIXTURE_VARIANT_ADD(newcomer, kvm_execed_without_aslr) { true, EXECED, false };
FIXTURE_VARIANT_ADD(newcomer, kvm_self_without_aslr) { true, SELF, false };

static int create_machine(void)
{
	int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC), machine;

	if (kvm < 0)
		return -1;
	machine = ioctl(kvm, KVM_CREATE_VM, 0);
	close(kvm);
	return machine;
}

static long arrive(void *arg)
{
	struct newcomer *newcomer = arg;

	if (newcomer->is_kvm) {
		newcomer->machine = create_machine();
		must(newcomer->machine >= 0);
	} else {
		notifier_register(newcomer->notifier);
	}
	return __atomic_add_fetch(&newcomer->arrivals, 1, __ATOMIC_RELAXED);
}

static long leave(void *arg)
{
	struct newcomer *newcomer = arg;

	return newcomer->is_kvm ? close(newcomer->machine) : notifier_unregister(newcomer->notifier);
}

static long come_and_go(void *arg)
{
	struct newcomer *newcomer = arg;

	while (!__atomic_load_n(&newcomer->stop, __ATOMIC_RELAXED)) {
		arrive(newcomer);
		leave(newcomer);
	}
	return 0;
}

FIXTURE_SETUP(newcomer)
{
	const char *load = variant->is_kvm ? getenv(LOAD_KVM) : NULL;

	if (variant->is_kvm && !load && access("/dev/kvm", W_OK))
		SKIP(return, "needs KVM");
	if (!has_other_driver())
		SKIP(return, NEEDS_OTHER_DRIVER);

	self->taint = read_number("/proc/sys/kernel/tainted");
	self->newcomer = common_alloc(sizeof(*self->newcomer));
	self->newcomer->is_kvm = variant->is_kvm;
	self->newcomer->notifier = notifier_open();
	self->brake = notifier_open();
	self->pair = pair_start(variant->relation, variant->aslr);
	self->registrar = rank_beside(self->pair->peer, SELF);
	/*
	 * This thread holds the brake while the newcomer holds rmap locks, so it must not need one of
	 * those. With a policy of its own, its faults migrate no page for NUMA balancing.
	 */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0UL);
	if (load) {
		ASSERT_EQ(0, in_child(_exit(execl("/bin/sh", "sh", "-c", load, NULL))));
		must(create_machine() >= 0);
	}
}

FIXTURE_TEARDOWN(newcomer)
{
	ranks_end();
}

static bool kernel_has_warned(newcomer_fixture *self)
{
	return read_number("/proc/sys/kernel/tainted") & ~self->taint & TAINT_WARN;
}

/* Gives false if the kernel left the pages where they were, as reclaim and migration may. */
static bool arrive_during_invalidation(newcomer_fixture *self)
{
	struct rank *owner = self->pair->owner;
	bool is_held;

	notifier_lock(self->brake, NULL);
	rank_ask(owner, pair_take, self->pair);
	must(eventually(notifier_counts(self->brake).waiting || rank_has_answered(owner)));
	is_held = !rank_has_answered(owner);

	rank_ask(self->registrar, arrive, self->newcomer);
	must(eventually(rank_has_answered(self->registrar) || rank_is_blocked(self->registrar)));
	notifier_unlock(self->brake);
	rank_answer(owner);
	rank_answer(self->registrar);
	rank_call(self->registrar, leave, self->newcomer);
	return is_held;
}

/* Registers the brake on a rank's range, and has the newcomer arrive in each way of taking pages. */
static void arrive_in_every_way(struct __test_metadata *_metadata, newcomer_fixture *self,
				struct rank *braked, const char *range)
{
	struct pair *pair = self->pair;
	unsigned int tried = 0, held = 0;

	self->brake->range.start = (uintptr_t)range;
	self->brake->range.len = pair->buffer.len;
	rank_call(braked, notifier_register, self->brake);

	for (int round = 0; round < 10 && (!round || held != tried); round++) {
		while (pair_next_way(pair)) {
			tried |= 1U << pair->way;
			held |= (unsigned int)arrive_during_invalidation(self) << pair->way;
			ASSERT_EQ(0, notifier_counts(self->newcomer->notifier).lone_ends)
				TH_LOG("in %s", pair_way_name(pair));
			ASSERT_FALSE(kernel_has_warned(self))
				TH_LOG("in %s", pair_way_name(pair));
			ASSERT_EQ(0, pair_stale_pages(pair))
				TH_LOG("after %s", pair_way_name(pair));
		}
	}
	EXPECT_EQ(tried, held);
	EXPECT_EQ(0, notifier_counts(self->brake).timeouts);
}

/* The peer's notifiers have heard the start, so the registration must wait for the end. */
TEST_F(newcomer, arrives_during_the_peers_invalidation)
{
	arrive_in_every_way(_metadata, self, self->pair->peer, self->pair->buffer.view);
}

/*
 * The newest notifier is called first, so the owner is held before it comes to the module's.
 * The registration then waits for the owner's rmap lock, and keeps the locks that it has taken
 * so far. The owner must need none of them.
 */
TEST_F(newcomer, arrives_during_the_owners_invalidation)
{
	arrive_in_every_way(_metadata, self, self->pair->owner, self->pair->buffer.owned);
}

TEST_F(newcomer, keeps_arriving)
{
	struct newcomer *newcomer = self->newcomer;
	long rounds = test_rounds(2);
	struct pair *pair = self->pair;

	rank_ask(self->registrar, come_and_go, newcomer);
	for (long round = 0;
	     round < rounds || __atomic_load_n(&newcomer->arrivals, __ATOMIC_RELAXED) < rounds; round++) {
		while (pair_next_way(pair)) {
			rank_call(pair->owner, pair_take, pair);
			ASSERT_EQ(0, pair_stale_pages(pair))
				TH_LOG("after %s", pair_way_name(pair));
		}
	}
	__atomic_store_n(&newcomer->stop, true, __ATOMIC_RELAXED);
	rank_answer(self->registrar);
	EXPECT_EQ(0, notifier_counts(newcomer->notifier).lone_ends);
	EXPECT_FALSE(kernel_has_warned(self));
}

int main(int argc, char **argv)
{
	/* The kernel patches its own code for the first machine and the last, which can hang an old QEMU. */
	create_machine();
	return test_harness_run(argc, argv);
}
