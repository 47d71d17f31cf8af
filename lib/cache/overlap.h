/* SPDX-License-Identifier: MIT */
/*
 * The entries that a new one displaces: those that it makes useless, and those that would pile up
 * over the same pages. Entries pile up where they cannot be merged, as under a window that slides.
 * Each of them counts against the memlock limit, and slows every miss and unmap there.
 */
#ifndef USRC_OVERLAP_H
#define USRC_OVERLAP_H

#include "cache/ranges.h"

/*
 * Retires what the pending entry @by displaces. It needs the cache's lock. In a cache whose
 * lookups are @exact, that can only be an entry of the same pages with fewer rights.
 */
__hidden void usrc_displace(struct ranges *ranges, const struct entry *by, bool exact);

#endif
