/* SPDX-License-Identifier: MIT */
/*
 * The ledger: what libfabric may have cached, and whether it is still good.
 *
 * libfabric names an entry by its range alone, and each domain may have one for
 * the same range. So we count them, never too few, and keep two rules:
 *
 *  - An entry is admitted only under a watch that was there before the device
 *    registered it. A later watch might be of other pages.
 *  - A range that has lost its watch is stale. It admits no entry until all that
 *    it counted are gone, because we could not tell the new from the old.
 *
 * Locks nest in this order: libfabric's, the ledger's, that of its cache of watches.
 */
#ifndef USRC_FABRIC_LEDGER_H
#define USRC_FABRIC_LEDGER_H

#include "core/util.h"

/* How many ranges it can remember, watched or stale. */
#define MAX_RANGES 65536

#pragma GCC visibility push(hidden)

/* Sets the thread's message if it fails. The rest need it to have succeeded. */
int usrc_ledger_create(void);
void usrc_ledger_destroy(void);

/* Before the first of libfabric's caches, and after the last. */
void usrc_ledger_open(void);
void usrc_ledger_close(void);

/* If either says no, libfabric drops the entry, and the ledger counts on that. */
bool usrc_ledger_admit(const void *addr, size_t len);
bool usrc_ledger_vouch(const void *addr, size_t len);

/* libfabric has dropped an entry. It says so from 2.1 on. */
void usrc_ledger_dropped(const void *addr, size_t len);

/* @purge, called with no lock held, must drop every entry over the address. */
void usrc_ledger_purge_stale(void (*purge)(const void *addr));

#pragma GCC visibility pop

#endif
