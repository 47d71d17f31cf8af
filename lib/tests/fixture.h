/* SPDX-License-Identifier: MIT */
/* A MANUAL cache over the counting device, which must end with nothing left. */
#ifndef TEST_FIXTURE_H
#define TEST_FIXTURE_H

#include "alloc.h"
#include "fake.h"
#include "helpers/harness.h"

#define PAGE ((size_t)getpagesize())
/* The device touches no memory, so page @n of nowhere will do. */
#define AT(n) ((char *)(1UL << 30) + (n) * PAGE)

#define STAT(name) (stats_of(self->cache).name)
#define TOUCH(first, pages, access) \
	ASSERT_EQ(0, touch(self->cache, AT(first), (pages) * PAGE, access))
#define CACHED(first, pages, access) is_cached(self->cache, AT(first), (pages) * PAGE, access)
#define GET(first, pages, reg) \
	ASSERT_EQ(0, usrcache_get(self->cache, AT(first), (pages) * PAGE, 0, reg))
#define OPEN(local) struct usrcache_local *local; ASSERT_EQ(0, usrcache_local_open(self->cache, &local))

/* Starts again with self->attr as the test has changed it. */
#define REMAKE() do {							\
	ASSERT_EQ(0, usrcache_destroy(self->cache));			\
	ASSERT_EQ(0, usrcache_create(&self->attr, &self->cache));	\
	self->fake.cache = self->cache;					\
} while (0)

FIXTURE(cache) {
	struct fake fake;
	struct usrcache_attr attr;
	struct usrcache *cache;
};

FIXTURE_SETUP(cache)
{
	self->attr = fake_attr(&self->fake);
	REMAKE();
}

FIXTURE_TEARDOWN(cache)
{
	ASSERT_EQ(0, usrcache_destroy(self->cache));
	EXPECT_EQ(0, fake_live(&self->fake));
	/* Only the block of per-thread records may remain. */
	EXPECT_GT(20000, alloc_outstanding());
}

#endif
