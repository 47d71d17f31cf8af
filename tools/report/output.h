/* SPDX-License-Identifier: MIT */
/* The forms in which "usrcache report" prints one job's sum, or a summary of many jobs. */
#ifndef USRCACHE_TOOL_OUTPUT_H
#define USRCACHE_TOOL_OUTPUT_H

#include "reading.h"

void print_job_table(const struct reading *reading);
void print_job_json(const struct reading *reading);
void print_summary_table(const struct reading *reading);
void print_summary_json(const struct reading *reading);

/* A summary begins as a job does. These print what they share. */
void print_label(const char *label);
void print_verdict(const struct findings *findings);
void print_job_members(const struct reading *reading);

/* Prints a key of JSON that is not its object's first, and its value. */
void print_member(const char *key, const char *text);

static inline const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

#endif
