/* SPDX-License-Identifier: MIT */
/* Finds a program as a shell does, and tells how it will take to LD_PRELOAD. */
#ifndef USRCACHE_TOOL_EXECUTABLE_H
#define USRCACHE_TOOL_EXECUTABLE_H

#include <limits.h>

#include "core/util.h"

/*
 * Looks in PATH, unless @name has a slash. Returns 0, -ENOENT if there is no such file,
 * or another negative errno if it cannot be executed.
 */
int find_executable(const char *name, char path[PATH_MAX]);

/* Whether it is set-uid, set-gid or has capabilities, so that the loader ignores us. */
bool gains_privileges(const char *path);

/* Whether it runs without the dynamic loader, or for a script its interpreter does. False if we cannot tell. */
bool is_linked_statically(const char *path);

#endif
