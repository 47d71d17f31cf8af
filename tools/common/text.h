/* SPDX-License-Identifier: MIT */
/* Prints values. Text may be hostile, as a process's name is, so all of it comes out as ASCII. */
#ifndef USRCACHE_TOOL_TEXT_H
#define USRCACHE_TOOL_TEXT_H

#include <stdio.h>

#include "core/util.h"

/* For a terminal: a backslash is doubled, and any byte but printable ASCII becomes \xNN. */
void print_visible(const char *text);
void fprint_visible(FILE *to, const char *text);

/* The same in at most @width columns: a longer text ends in "...". Returns the columns used. */
int print_clipped(const char *text, int width);

/* A Prometheus label value, with its quotes, that parses to what print_visible() prints. */
void print_label_value(const char *text);

/* A JSON string, in which each byte that is not valid UTF-8 becomes U+FFFD; null for NULL. */
void print_json_string(const char *text);

/* Prints null unless @known. */
void print_json_number(bool known, uint64_t value);

/* For a table, as in 600 or 19.5K. */
void print_size(int width, uint64_t bytes);

/* For a table: a percentage, which is 100 only if nothing missed, or a dash for no calls. */
void print_hit_rate(int width, uint64_t hits, uint64_t misses);

/* A fraction, or null for no calls. */
void print_json_hit_rate(uint64_t hits, uint64_t misses);

static inline const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

#endif
