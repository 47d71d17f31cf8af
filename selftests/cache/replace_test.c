// SPDX-License-Identifier: GPL-2.0-only
/* Never stale: every way we know to put other pages at an address. */
#include "helpers/harness.h"
#include "mapping_change.h"

CHANGE_TABLE(replace, 1);

#define REPLACEMENT(kind, action) CHANGE(replace, kind, action)
#include "helpers/replacements.h"

TEST_HARNESS_MAIN
