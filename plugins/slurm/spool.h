/* SPDX-License-Identifier: MIT */
/* The site's folder of reports, in which each job has SPOOL/UID/YYYY-MM/JOB. */
#ifndef USRC_SLURM_SPOOL_H
#define USRC_SLURM_SPOOL_H

#include <limits.h>

#include "core/util.h"

#define DEFAULT_SPOOL "/var/spool/usrcache"

/*
 * Makes the job's folder, while its other tasks do the same, and gives the path. Returns false
 * if there can be no folder that is safe from other users.
 */
bool make_job_folder(const char *spool, unsigned long job, char path[PATH_MAX]);

#endif
