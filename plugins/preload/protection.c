// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "domain.h"
#include "protection.h"

/*
 * A note is one word, so that it can be stored atomically: the number of its first 4 KiB unit,
 * and then how many units. The largest count stands for all the rest of the address space.
 */
#define UNIT_BITS 12
#define COUNT_BITS 19
#define MAX_COUNT ((1UL << COUNT_BITS) - 1)
#define EVERYTHING (1UL << COUNT_BITS | MAX_COUNT)

#define MAX_NOTES 64

unsigned long usrc_protection_changes;

/* Atomic. A free slot is zero. */
static uint64_t notes[MAX_NOTES];

static void add_note(uint64_t note)
{
	for (int i = 0; i < MAX_NOTES; i++) {
		uint64_t found = 0;

		if (__atomic_compare_exchange_n(&notes[i], &found, note, false, __ATOMIC_SEQ_CST,
						__ATOMIC_SEQ_CST) || found == note)
			return;
	}
	__atomic_store_n(&notes[0], EVERYTHING, __ATOMIC_SEQ_CST);
}

void usrc_protection_note(uintptr_t addr, size_t len, int prot)
{
	uint64_t count = min_size(((len - 1) >> UNIT_BITS) + 1, MAX_COUNT);

	if (!len || (prot & PROT_READ && prot & PROT_WRITE) || !load_acquire(&usrc_domains))
		return;
	/* With PROT_GROWSDOWN the call reaches below @addr. */
	add_note(addr && !(prot & PROT_GROWSDOWN) ? addr >> UNIT_BITS << COUNT_BITS | count : EVERYTHING);
	__atomic_fetch_add(&usrc_protection_changes, 1, __ATOMIC_SEQ_CST);
}

static void invalidate(struct usrcache *cache, const void *taken)
{
	for (const uint64_t *note = taken; *note; note++) {
		uintptr_t addr = *note >> COUNT_BITS << UNIT_BITS;
		uint64_t count = *note & MAX_COUNT;

		usrcache_invalidate(cache, (void *)addr,
				    count == MAX_COUNT ? UINTPTR_MAX - addr : count << UNIT_BITS);
	}
}

/* The count falls only when the entries have gone, so until then other threads wait here too. */
void usrc_protection_apply(void)
{
	uint64_t taken[MAX_NOTES + 1] = {}, *next = taken;
	unsigned long changes;

	pthread_mutex_lock(&usrc_domains->protection_lock);
	changes = __atomic_load_n(&usrc_protection_changes, __ATOMIC_SEQ_CST);
	for (int i = 0; i < MAX_NOTES; i++) {
		if (READ_ONCE(notes[i]))
			*next++ = __atomic_exchange_n(&notes[i], 0, __ATOMIC_SEQ_CST);
	}
	usrc_domains_visit(invalidate, taken);
	__atomic_fetch_sub(&usrc_protection_changes, changes, __ATOMIC_RELEASE);
	pthread_mutex_unlock(&usrc_domains->protection_lock);
}
