/* SPDX-License-Identifier: MIT */
/* Reads the small files of /proc and /sys. */
#ifndef USRCACHE_TOOL_FILES_H
#define USRCACHE_TOOL_FILES_H

#include "core/util.h"

/*
 * Reads as much as fits, without the last newline, from the path that @format gives.
 * Returns the length, or a negative errno and an empty @text.
 */
__printf(3, 4) int read_text(char *text, size_t size, const char *format, ...);

/* Finds the number on a line, other than the first, that begins "PREFIXname:" and a tab. */
bool find_field(const char *text, const char *prefix, const char *name, uint64_t *value);

#endif
