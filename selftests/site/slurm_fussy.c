// SPDX-License-Identifier: GPL-2.0-only
/* A user's library for LD_PRELOAD that suits one program, printenv, and ends any other. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

static __attribute__((__constructor__)) void insist(void)
{
	if (strcmp(program_invocation_short_name, "printenv") != 0)
		_exit(1);
}
