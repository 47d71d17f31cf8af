/* SPDX-License-Identifier: MIT */
/*
 * The guard's watches, and the test that lets a runtime's lookup go ahead undisturbed.
 *
 * A watch that has died stays here for as long as a runtime keeps a registration of its pages,
 * and marks those pages meanwhile. So a lookup needs a closer look only if the module's counter
 * has moved, or if its address is marked.
 *
 * One lock guards all that the guard keeps. It nests inside any runtime's locks, and outside
 * those of lib/watch and of the report. The report file may be written under it, but nothing
 * there calls malloc() or a runtime.
 */
#ifndef USRC_GUARD_WATCHES_H
#define USRC_GUARD_WATCHES_H

#include "core/table.h"
#include "watch/watch.h"

/* Addresses that are 512 MiB apart share a mark, which costs a closer look and nothing more. */
#define USRC_MARK_SHIFT 12
#define USRC_NR_MARKS (1 << 17)

/*
 * The cause of death of a watch that the module refuses because max_overlap others cover its pages.
 * Its entries are registered again at their next use, which also thins the crowd out.
 */
#define USRC_CAUSE_CROWDED 0x100

/* All of one range's users share a watch, however many caches and adapters they are for. */
struct usrc_guard_watch {
	struct usrc_node by_cookie;	/* until it dies */
	struct usrc_node by_start;	/* from when the module has made it until it dies */
	uintptr_t start, end;		/* whole pages */
	unsigned int users;
	unsigned int cause;		/* of its death, as an enum usrcache_cause; 0 until then */
	int error;			/* why the module did not make it, or 0 */
	struct usrc_watch watch;
};

union usrc_mark {
	struct {
		uint32_t dead_watches;		/* that cover the page */
		uint32_t unpinned_entries;	/* that begin in it; see entries.h */
	};
	uint64_t any;
};

/* Lookups read these with no lock. A forked child finds them zero. */
struct usrc_marks {
	union usrc_mark pages[USRC_NR_MARKS];
	const uint64_t *changes;	/* the module's counter; NULL before the first watch */
	uint64_t changes_marked;	/* its value from before the marks were last made right */
};

extern __hidden struct usrc_marks *usrc_marks;

static inline union usrc_mark *usrc_mark_of(struct usrc_marks *marks, uintptr_t addr)
{
	return &marks->pages[(addr >> USRC_MARK_SHIFT) % USRC_NR_MARKS];
}

/* Tells whether the marks show every change that has begun. Read them after this. */
static inline bool usrc_marks_are_current(const struct usrc_marks *marks)
{
	const uint64_t *changes = load_acquire(&marks->changes);

	if (likely(changes) && unlikely(load_fenced(changes) != load_fenced(&marks->changes_marked)))
		return false;
	barrier();
	return true;
}

/* Tells whether every registration that covers @addr is known to be good. */
static inline bool usrc_is_clear(const void *addr)
{
	struct usrc_marks *marks = usrc_marks;

	return usrc_marks_are_current(marks) &&
	       !load_fenced(&usrc_mark_of(marks, (uintptr_t)addr)->dead_watches);
}

/* The same, if also no entry of an upper cache may be waiting for a registration at @addr. */
static inline bool usrc_is_clear_and_settled(const void *addr)
{
	struct usrc_marks *marks = usrc_marks;

	return usrc_marks_are_current(marks) && !load_fenced(&usrc_mark_of(marks, (uintptr_t)addr)->any);
}

/* This must have succeeded before any other call. It fails only for want of memory. */
bool usrc_watches_init(void);

void usrc_guard_lock(void);
void usrc_guard_unlock(void);

/* The rest need the lock. */

/* Records of one size that are not in use. */
struct usrc_spares {
	void *first;
};

/* Returns a zeroed record, or NULL. Unlike malloc(), this cannot end up in a runtime's hooks. */
void *usrc_record_alloc(struct usrc_spares *spares, size_t size);
void usrc_record_free(struct usrc_spares *spares, void *record);

/*
 * Learns of every death by a change that began before now. Returns false if deaths have gone
 * unreported, now or earlier, so that no watch can be trusted.
 */
bool usrc_watches_collect(void);

/*
 * Returns a watch of these pages, or NULL if there is no memory. Its @error says whether the
 * module made it. This and the next may drop the lock meanwhile.
 */
struct usrc_guard_watch *usrc_watch_get(uintptr_t start, uintptr_t end, bool write);
void usrc_watch_put(struct usrc_guard_watch *watch);

/* Adds one to a tally of the node's, if a watch has been made. */
void usrc_watches_tally(unsigned int number);

/* Tells whether an @error means that the memory is a GPU's or another device's. */
static inline bool usrc_is_device_memory(int error)
{
	return error == -EOPNOTSUPP || error == -EFAULT || error == -EACCES;
}

#endif
