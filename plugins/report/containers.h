/* SPDX-License-Identifier: MIT */
/*
 * Apptainer hands LD_PRELOAD on to the container, which does not have the guard. The loader
 * would then complain in the job's output as each program started there.
 */
#ifndef USRC_REPORT_CONTAINERS_H
#define USRC_REPORT_CONTAINERS_H

#include <stdbool.h>

/* If this process is Apptainer, takes the guard out of its environment and returns true. */
bool usrc_stay_out_of_container(void);

#endif
