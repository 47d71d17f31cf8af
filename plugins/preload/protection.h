/* SPDX-License-Identifier: MIT */
/*
 * A registration must fail if the memory's protection forbids its access. The module reports
 * no mprotect(), since the pages stay the same, so we note each call that takes a right away.
 * The next ibv_reg_mr() first drops the entries over the ranges that were noted.
 */
#ifndef USRC_PRELOAD_PROTECTION_H
#define USRC_PRELOAD_PROTECTION_H

#include "core/util.h"

/* Atomic. While it is not zero, no request may be served from a cache. */
extern __hidden unsigned long usrc_protection_changes;

/* Call this after mprotect(). It takes no lock, so it is safe in a signal handler. */
void usrc_protection_note(uintptr_t addr, size_t len, int prot);

/* Drops the entries over every range that has been noted. */
void usrc_protection_apply(void);

#endif
