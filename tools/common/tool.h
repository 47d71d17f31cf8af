/* SPDX-License-Identifier: MIT */
/* What the subcommands of usrcache share. */
#ifndef USRCACHE_TOOL_H
#define USRCACHE_TOOL_H

#include <getopt.h>

#include "core/util.h"

#define EXIT_USAGE 2

/* For a function that is NULL if the build left it out. */
#define __optional __attribute__((__weak__))

/* A subcommand gets its own name as argv[0], and returns the exit status. */
int path_main(int argc, char **argv);
int run_main(int argc, char **argv);
int status_main(int argc, char **argv);
int ps_main(int argc, char **argv);
int metrics_main(int argc, char **argv);

/* "usrcache", or "usrcache SUBCOMMAND" once that runs. */
extern const char *tool_name;

/* If it is set, it may rewrite each complaint, in a buffer of @size bytes. */
extern void (*complaint_filter)(char *text, size_t size);

/* Prints one line on standard error. */
__printf(1, 2) void complain(const char *format, ...);

/* Complains, points to --help and returns EXIT_USAGE. */
__printf(1, 2) int usage_error(const char *format, ...);

/* Flushes standard output. Returns @status, or a failure if some output was lost. */
int finish_output(int status);

/* getopt_long() for -h and long options. It returns '?' after a usage_error(). */
int next_option(int argc, char **argv, const struct option *options);

/* The same, but it stops at the first argument that is not an option. */
int next_leading_option(int argc, char **argv, const struct option *options);

/*
 * For a subcommand that takes only --help and, unless @json is NULL, --json.
 * Returns false if it should exit at once, with @status.
 */
bool read_report_options(int argc, char **argv, const char *help, bool *json, int *status);

/*
 * Reads a decimal number, or a hexadecimal one after "0x", from @min to @max.
 * Returns where it ends, or NULL.
 */
const char *scan_number(const char *text, uint64_t min, uint64_t max, uint64_t *value);

/* The same for the whole of an option's value. It returns 0, or a usage_error(). */
int option_number(const char *option, uint64_t min, uint64_t max, uint64_t *value);

#endif
