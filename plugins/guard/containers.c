// SPDX-License-Identifier: MIT
/*
 * Apptainer hands LD_PRELOAD on to the container, which does not have the guard. The loader
 * would then complain in the job's output as each program started there. So where it was the
 * site that preloaded the guard, we take it out of Apptainer's environment.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "report/preload_list.h"
#include "report/summary.h"

/* In place, because Go's runtime reads the strings on the stack, and not libc's environ. */
static __attribute__((__constructor__)) void stay_out_of_containers(void)
{
	const char *program = program_invocation_short_name;
	char *list;

	if (strcmp(program, "apptainer") != 0 && strcmp(program, "singularity") != 0)
		return;
	list = getenv("LD_PRELOAD");
	if (list && getenv(USRC_TASK_VARIABLE))
		usrc_preload_list_remove(list, USRC_GUARD_LIBRARY);
}
