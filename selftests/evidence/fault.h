/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef EVIDENCE_FAULT_H
#define EVIDENCE_FAULT_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool fault(const char *name)
{
	return !strcmp(getenv("EVIDENCE_FAULT") ?: "", name);
}

#endif
