/* SPDX-License-Identifier: GPL-2.0-only */
/* Does something to a cached buffer, and has a real device say what the cache then gives. */
#ifndef SELFTEST_MAPPING_CHANGE_H
#define SELFTEST_MAPPING_CHANGE_H

#include "helpers/memory.h"

struct outcome {
	int trials;
	int stale;		/* trials in which the device and the CPU disagreed */
	int stale_in_peer;	/* comparisons in which an attachment and the CPU disagreed */
	int registered_again;
	int uncached;
	int taken_by_cow;	/* trials in which an older kernel itself replaced the pages */
	const char *missing;
};

/*
 * The judge is an RDMA device, or a pipe if none can register the memory or USRCACHE_TEST_DEVICE=pipe.
 * USRCACHE_TEST_MONITOR=manual leaves the cache blind, to show that the judge can tell.
 * A last trial has an attachment judge the same change, if the module offers shares.
 */
struct outcome try_change(void (*make)(struct memory *m), void (*act)(struct memory *m));

/* A table of ways, each a test. @again is 1 if they need a new registration, else 0. */
#define CHANGE_TABLE(table, again)								\
	FIXTURE(table) {};								\
	FIXTURE_SETUP(table) {}								\
	FIXTURE_TEARDOWN(table) {}							\
	FIXTURE_VARIANT(table) {							\
		void (*make)(struct memory *m);						\
		void (*act)(struct memory *m);						\
	};										\
	TEST_F(table, is_right)								\
	{										\
		struct outcome outcome = try_change(variant->make, variant->act);		\
											\
		if (outcome.missing)							\
			SKIP(break, "needs %s", outcome.missing);			\
		else									\
			judge(_metadata, outcome, again);				\
	}

#define CHANGE(table, kind, action)							\
	FIXTURE_VARIANT_ADD(table, kind##_##action) { kind##_memory, action }

/* The same for an action that forks, which an idle entry need not survive. */
#define HELD_CHANGE(table, kind, action)						\
	static void table##_##kind##_##action##_memory(struct memory *m)		\
	{										\
		kind##_memory(m);							\
		m->held = true;								\
	}										\
	FIXTURE_VARIANT_ADD(table, kind##_##action) { table##_##kind##_##action##_memory, action }

#ifdef TH_LOG
static inline void judge(struct __test_metadata *_metadata, struct outcome outcome, int again)
{
	EXPECT_EQ(0, outcome.stale)
		TH_LOG("stale bytes in %d of %d trials", outcome.stale, outcome.trials);
	EXPECT_EQ(0, outcome.stale_in_peer);
	EXPECT_EQ(again ? outcome.trials : outcome.taken_by_cow, outcome.registered_again);
	EXPECT_EQ(0, outcome.uncached);
}
#endif

#endif
