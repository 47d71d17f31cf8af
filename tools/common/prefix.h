/* SPDX-License-Identifier: MIT */
/* Finds the files that were installed with the command, even if their prefix has moved. */
#ifndef USRCACHE_TOOL_PREFIX_H
#define USRCACHE_TOOL_PREFIX_H

#include <limits.h>

#include "core/util.h"

/* Each gives an absolute path. If it returns false, that is where the file should be. */
bool find_library(const char *name, char path[PATH_MAX]);
bool find_subcommand(const char *name, char path[PATH_MAX]);

/*
 * The same, for a program that is not in bindir. Both folders are relative to the program's, and
 * end in a slash. @built is for the build tree, whose layout does not depend on the prefix.
 */
bool find_own_file(const char *installed, const char *built, const char *name, char path[PATH_MAX]);

#endif
