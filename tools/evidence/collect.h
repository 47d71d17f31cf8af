/* SPDX-License-Identifier: MIT */
/* Runs the trials in order, and decides the outcome of the whole run. */
#ifndef USRCACHE_EVIDENCE_COLLECT_H
#define USRCACHE_EVIDENCE_COLLECT_H

#include "results.h"

/* Fills in @results, in which the caller has marked what is wanted. */
void collect(struct results *results, const struct choice *choice);

#endif
