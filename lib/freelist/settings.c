// SPDX-License-Identifier: MIT
/* Validates a list's attributes, and computes its defaults and its layout. */
#include "freelist/freelist.h"

#define MAX_CACHES 1024

#define DEFAULT_STEP_ITEMS 64
#define DEFAULT_STEP_BYTES (256 << 10)

/* A stack holds at most this much payload, and max divided by this; but two items at least. */
#define STACK_BYTES (1 << 20)
#define STACK_MAX_DIVISOR 4

static size_t clamp_size(size_t n, size_t low, size_t high)
{
	return max_size(low, min_size(n, high));
}

/* Is a slab of @count items within MAX_SLAB_BYTES? */
bool usrc_slab_fits(const struct freelist_settings *settings, size_t count)
{
	size_t stride = max_size(settings->item_stride, settings->payload_stride), bytes;

	return !__builtin_mul_overflow(count, stride, &bytes) && bytes <= MAX_SLAB_BYTES;
}

static int compute_stride(const char *name, size_t size, size_t align, size_t *stride)
{
	if (align & (align - 1))
		return usrc_fail(-EINVAL, "%s_align is %zu: give a power of two, or 0 for the default.",
				 name, align);
	if (size > MAX_SLAB_BYTES || align > MAX_SLAB_BYTES)
		return usrc_fail(-EINVAL, "%s_size %zu with %s_align %zu overflows: make them smaller.",
				 name, size, name, align);
	*stride = align_up(size, align);
	return 0;
}

static int compute_layout(struct freelist_settings *settings)
{
	struct usrcache_freelist_attr *attr = &settings->attr;
	int err;

	attr->item_size = attr->item_size ?: sizeof(struct usrcache_item);
	attr->item_align = attr->item_align ?: CACHE_LINE;
	attr->payload_align = attr->payload_align ?: CACHE_LINE;
	if (attr->item_size < sizeof(struct usrcache_item))
		return usrc_fail(-EINVAL,
				 "item_size is %zu: a descriptor begins with struct usrcache_item, so give at least %zu.",
				 attr->item_size, sizeof(struct usrcache_item));
	err = compute_stride("item", attr->item_size, attr->item_align, &settings->item_stride) ?:
	      compute_stride("payload", attr->payload_size, attr->payload_align,
			      &settings->payload_stride);
	if (err)
		return err;
	attr->item_align = max_size(attr->item_align, _Alignof(struct usrcache_item));
	settings->item_stride = align_up(settings->item_stride, attr->item_align);
	return 0;
}

static int compute_counts(struct freelist_settings *settings)
{
	struct usrcache_freelist_attr *attr = &settings->attr;
	size_t stride = settings->payload_stride ?: 1, largest, limit;

	attr->max = attr->max ?: SIZE_MAX;
	if (attr->initial > attr->max)
		return usrc_fail(-EINVAL, "initial (%zu) is above max (%zu): lower it, or raise max.",
				 attr->initial, attr->max);
	if (!attr->grow_by)
		attr->grow_by = clamp_size(DEFAULT_STEP_BYTES / stride, 1, DEFAULT_STEP_ITEMS);
	attr->grow_by = min_size(attr->grow_by, attr->max);

	largest = max_size(attr->initial, attr->grow_by);
	if (!usrc_slab_fits(settings, largest))
		return usrc_fail(-EINVAL,
				 "The size of a slab of %zu items overflows: lower initial, grow_by, item_size or payload_size.",
				 largest);
	limit = min_size(STACK_BYTES / stride, attr->max / STACK_MAX_DIVISOR);
	settings->stack_limit = clamp_size(limit, 2, STACK_ITEMS);
	return 0;
}

static int check_caches(const struct usrcache_freelist_attr *attr)
{
	if (attr->n_caches > MAX_CACHES)
		return usrc_fail(-EINVAL, "n_caches is %zu: give at most %d.", attr->n_caches,
				 MAX_CACHES);
	for (size_t i = 0; i < attr->n_caches; i++)
		if (!attr->caches || !attr->caches[i])
			return usrc_fail(-EINVAL, "caches[%zu] is missing: give n_caches caches.", i);
	return 0;
}

/* Fills @settings from the caller's @attr. attr.caches still points at the caller's array. */
int usrc_freelist_read_attr(struct freelist_settings *settings,
			    const struct usrcache_freelist_attr *attr)
{
	struct usrcache_freelist_attr *ours = &settings->attr;
	int err = usrc_copy_in(ours, sizeof(*ours), attr,
			       offsetofend(struct usrcache_freelist_attr, access),
			       "usrcache_freelist_attr");

	if (err)
		return err;
	if (ours->flags & ~USRCACHE_FREELIST_CHECK)
		return usrc_fail(-EINVAL, "The free list has unknown flags (%#x): use USRCACHE_FREELIST_*.",
				 ours->flags);
	if (!ours->slab_alloc != !ours->slab_free)
		return usrc_fail(-EINVAL, "Only one of slab_alloc and slab_free is set: set both or neither.");
	err = check_caches(ours) ?: compute_layout(settings) ?: compute_counts(settings);
	if (!ours->payload_size)
		ours->n_caches = 0;
	return err;
}
