// SPDX-License-Identifier: GPL-2.0-only
#include <linux/overflow.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "watch/pins.h"

static struct page *first_of_run(unsigned long block)
{
	return (struct page *)(block - USRCACHE_BLOCK_IS_RUN);
}

/**
 * usrcache_blocks_alloc() - Allocate the blocks of a large range, for one user
 * @start: Its first address.
 * @nr: How many pages it has.
 *
 * Return: The blocks, which have yet to be filled in, or NULL.
 */
struct usrcache_blocks *usrcache_blocks_alloc(unsigned long start, unsigned long nr)
{
	unsigned int skew = (start >> PAGE_SHIFT) % USRCACHE_BLOCK_PAGES;
	unsigned long count = DIV_ROUND_UP(skew + nr, USRCACHE_BLOCK_PAGES);
	struct usrcache_blocks *blocks;

	blocks = kvmalloc(struct_size(blocks, block, count), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!blocks)
		return NULL;
	refcount_set(&blocks->users, 1);
	blocks->skew = skew;
	return blocks;
}

/**
 * usrcache_blocks_at() - usrcache_pins_at(), for a large range
 * @blocks: Its blocks.
 * @index: The first page's number within the range.
 * @nr: How many are wanted. It is lowered if the block ends sooner.
 * @buffer: Receives the pages of a run.
 *
 * Return: The pages.
 */
struct page *const *usrcache_blocks_at(const struct usrcache_blocks *blocks, unsigned long index,
				       long *nr, struct page **buffer)
{
	unsigned long block = blocks->block[(blocks->skew + index) / USRCACHE_BLOCK_PAGES];
	unsigned long rest = usrcache_block_rest(blocks, index);
	/* The first block's list begins where the range does. */
	unsigned long offset = min(index, USRCACHE_BLOCK_PAGES - rest);
	long i;

	*nr = min_t(unsigned long, *nr, rest);
	if (!(block & USRCACHE_BLOCK_IS_RUN))
		return (struct page **)block + offset;
	for (i = 0; i < *nr; i++)
		buffer[i] = first_of_run(block) + offset + i;
	return buffer;
}

/**
 * usrcache_pins_share() - Become one more user of a large range's pins
 * @pins: Receives them.
 * @from: Their present user, who must keep them until this returns.
 */
void usrcache_pins_share(struct usrcache_pins *pins, const struct usrcache_pins *from)
{
	refcount_inc(&from->blocks->users);
	pins->blocks = from->blocks;
}

static void release_list(struct page **list, unsigned long nr, bool dirty)
{
	unpin_user_pages_dirty_lock(list, nr, dirty);
	kfree(list);
}

static void release_blocks(struct usrcache_blocks *blocks, unsigned long nr, bool dirty)
{
	unsigned long index, count, *block = blocks->block;

	for (index = 0; index < nr; index += count, block++) {
		count = min(nr - index, usrcache_block_rest(blocks, index));
		if (*block & USRCACHE_BLOCK_IS_RUN) {
			struct page *first = first_of_run(*block);

			unpin_user_pages_dirty_lock(&first, 1, dirty);
		} else {
			release_list((struct page **)*block, count, dirty);
		}
		cond_resched();
	}
	kvfree(blocks);
}

/**
 * usrcache_pins_release() - Give up a range's pins, and unpin the pages if nobody shares them
 * @pins: The pins, which are empty afterwards.
 * @nr: How many pages are pinned. After a failure to pin them all, that is those in whole blocks.
 * @dirty: The pages may have been written.
 */
void usrcache_pins_release(struct usrcache_pins *pins, unsigned long nr, bool dirty)
{
	if (pins->list)
		release_list(pins->list, nr, dirty);
	else if (refcount_dec_and_test(&pins->blocks->users))
		release_blocks(pins->blocks, nr, dirty);
	*pins = (struct usrcache_pins) {};
}
