// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "containers.h"
#include "preload_list.h"

bool usrc_stay_out_of_container(void)
{
	const char *program = program_invocation_short_name;
	char *list = getenv("LD_PRELOAD");

	/* In place, because Go's runtime reads the strings on the stack, and not libc's environ. */
	return (!strcmp(program, "apptainer") || !strcmp(program, "singularity")) && list &&
	       usrc_preload_list_remove(list, USRC_GUARD_LIBRARY);
}
