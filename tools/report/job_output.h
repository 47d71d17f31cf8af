/* SPDX-License-Identifier: MIT */
/* The two forms in which "usrcache report" prints a job's sum. */
#ifndef USRCACHE_TOOL_JOB_OUTPUT_H
#define USRCACHE_TOOL_JOB_OUTPUT_H

#include "job.h"

void print_job_table(const struct job *job);
void print_job_json(const struct job *job);

#endif
