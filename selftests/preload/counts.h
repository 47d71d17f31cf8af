/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SELFTEST_COUNTS_H
#define SELFTEST_COUNTS_H

#include "report/counters.h"

/* This process's counters as they are now, found as "usrcache ps" finds them. Zero if none. */
const struct usrc_counters *counts(void);

#define HITS() usrc_counters_hits(counts())

#endif
