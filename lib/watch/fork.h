/* SPDX-License-Identifier: MIT */
/*
 * How every part of the library survives a fork.
 *
 * An object has two parts. Its settings are inherited by a child. Its state is in
 * MADV_WIPEONFORK pages, so a child finds it zero: mutexes unlocked, lists empty,
 * and any flag that the creator set clear again, which is how the child knows.
 * This needs no fork handler, so it works after a raw clone() too, and a fast
 * path pays nothing for it. What the parent does first is in before_fork.h.
 */
#ifndef USRC_FORK_H
#define USRC_FORK_H

#include "core/util.h"

/*
 * Allocates an object, zeroed, and returns the address of its state, or NULL. The
 * settings end at that address. It does not call malloc().
 */
void *usrc_fork_alloc(size_t settings_size, size_t state_size);
void usrc_fork_free(void *state, size_t settings_size, size_t state_size);

/*
 * Returns the state of an object that the process has just one of, allocating it
 * into *@slot on the first call. Threads may race. NULL means no memory.
 */
void *usrc_fork_singleton(void **slot, size_t state_size);

#endif
