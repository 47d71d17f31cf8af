// SPDX-License-Identifier: MIT
/*
 * A later release may leave a handle's table empty. This plays such a library, over today's
 * cache, against the inline code that programs have compiled in.
 */
#include <errno.h>

#include "fixture.h"

#define usrcache_local_get_slow later_get_slow
#define usrcache_local_put_slow later_put_slow
#include <usrcache/local.h>

/* The least that the inline code needs. AddressSanitizer reports any access beyond it. */
struct later_handle {
	struct usrcache_local_table table;
	uint32_t only_slot;
};

struct later_reg {
	const struct usrcache_reg *real;
	uint32_t unused, record;
	struct usrcache_reg reg;
};

static struct usrcache *later_cache;
static long later_gets, later_puts;

int later_get_slow(struct usrcache_local *local, const void *addr, size_t len, unsigned int access,
		   const struct usrcache_reg **reg, const struct usrcache_reg *counted)
{
	const struct usrcache_reg *real;
	struct later_reg *made;
	int err = counted ? -EPROTO : usrcache_get(later_cache, addr, len, access, &real);

	later_gets++;
	if (err)
		return err;
	made = malloc(sizeof(*made));
	if (!made)
		abort();
	*made = (struct later_reg) { .real = real, .reg = *real };
	*reg = &made->reg;
	return 0;
}

void later_put_slow(struct usrcache_local *local, const struct usrcache_reg *reg)
{
	struct later_reg *made = (void *)((char *)reg - offsetof(struct later_reg, reg));

	later_puts++;
	usrcache_put(later_cache, made->real);
	free(made);
}

TEST_F(cache, every_get_and_put_reaches_the_library)
{
	static struct later_handle handle;
	struct usrcache_local *local = (struct usrcache_local *)&handle;
	const struct usrcache_reg *reg;

	later_cache = self->cache;
	for (int i = 0; i < 1000; i++) {
		ASSERT_EQ(0, usrcache_local_get(local, AT(i % 10 * 2) + i, 1, 0, &reg));
		EXPECT_EQ(AT(i % 10 * 2), reg->addr);
		usrcache_local_put(local, reg);
	}
	/* An empty record covers the range from 0 to 0, and these end there too. */
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, NULL, 0, 0, &reg));
	EXPECT_EQ(-EINVAL, usrcache_local_get(local, (void *)-PAGE, PAGE, 0, &reg));
	EXPECT_EQ(1002, later_gets);
	EXPECT_EQ(1000, later_puts);
	EXPECT_EQ(10, self->fake.regs);
}

TEST_HARNESS_MAIN
