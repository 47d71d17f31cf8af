/* SPDX-License-Identifier: MIT */
/* Finds the files that were installed with the command, even if their prefix has moved. */
#ifndef USRCACHE_TOOL_PREFIX_H
#define USRCACHE_TOOL_PREFIX_H

#include <limits.h>

#include "core/util.h"

/* Each gives an absolute path. If it returns false, that is where the file should be. */
bool find_library(const char *name, char path[PATH_MAX]);
bool find_subcommand(const char *name, char path[PATH_MAX]);

#endif
