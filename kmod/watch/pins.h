/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How pinned pages are kept.
 *
 * A small range has a list of its pages. A large one is cut into blocks, at multiples of 2 MiB
 * in its addresses. A block has a list too, unless it is a run: part of a huge page that
 * one entry maps, or of hugetlb. A pin on any page of a folio keeps all of it from being split,
 * moved or reused, so a run has only its first page, and one pin.
 *
 * Blocks never change once they are pinned, so watches of the same range can share them.
 */
#ifndef USRCACHE_PINS_H
#define USRCACHE_PINS_H

#include <linux/mm.h>
#include <linux/refcount.h>
#include <linux/sizes.h>

#define USRCACHE_BLOCK_PAGES (SZ_2M >> PAGE_SHIFT)
#define USRCACHE_BLOCK_IS_RUN 1UL

/**
 * struct usrcache_blocks - The pins of a large range
 * @users: The watches that have them.
 * @skew: How many pages of the first block lie before the range.
 * @block: For each, the address of its list; or its first page, plus %USRCACHE_BLOCK_IS_RUN.
 */
struct usrcache_blocks {
	refcount_t users;
	unsigned int skew;
	unsigned long block[];
};

/**
 * struct usrcache_pins - The pins of a range
 * @list: Those of a small range, or else NULL.
 * @blocks: Those of a large range, or else NULL.
 */
struct usrcache_pins {
	struct page **list;
	struct usrcache_blocks *blocks;
};

static inline bool usrcache_pins_exist(const struct usrcache_pins *pins)
{
	return pins->list || pins->blocks;
}

struct page *const *usrcache_blocks_at(const struct usrcache_blocks *blocks, unsigned long index,
				       long *nr, struct page **buffer);

/**
 * usrcache_pins_at() - Find some consecutive pages of a pinned range
 * @pins: The pins.
 * @index: The first page's number within the range.
 * @nr: How many are wanted, all within the range. It is lowered if a block ends sooner.
 * @buffer: Has room for that many, and is used if there is no list of them.
 *
 * Return: The pages.
 */
static inline struct page *const *usrcache_pins_at(const struct usrcache_pins *pins,
						   unsigned long index, long *nr,
						   struct page **buffer)
{
	return pins->list ? pins->list + index : usrcache_blocks_at(pins->blocks, index, nr, buffer);
}

static inline struct page *usrcache_pinned_page(const struct usrcache_pins *pins, unsigned long index)
{
	struct page *page;
	long nr = 1;

	return *usrcache_pins_at(pins, index, &nr, &page);
}

struct usrcache_blocks *usrcache_blocks_alloc(unsigned long start, unsigned long nr);
void usrcache_pins_share(struct usrcache_pins *pins, const struct usrcache_pins *from);
void usrcache_pins_release(struct usrcache_pins *pins, unsigned long nr, bool dirty);

/* How many pages there are from page @index of the range to the end of its block. */
static inline unsigned long usrcache_block_rest(const struct usrcache_blocks *blocks,
						unsigned long index)
{
	return USRCACHE_BLOCK_PAGES - (blocks->skew + index) % USRCACHE_BLOCK_PAGES;
}

#endif
