// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "environment.h"
#include "report/opt_out.h"
#include "report/summary.h"

/* These mean nothing to a shell in the value of an assignment. */
#define PLAIN_CHARACTERS \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@^_"

/*
 * Returns LD_PRELOAD with @libraries at its end, so that a sanitizer stays first and a
 * profiler still sees the program's own calls. Any other library of ours is dropped,
 * because two of them would hook the same calls. A libxpmem from any other folder is
 * the user's choice, and stays ahead of ours.
 */
static char *preload_list(const struct libraries *libraries)
{
	char *theirs = strdupa(getenv("LD_PRELOAD") ?: ""), *ours, *list;

	usrc_preload_list_remove(theirs, USRC_GUARD_LIBRARY);
	usrc_preload_list_remove(theirs, USRC_CACHE_LIBRARY);
	usrc_preload_list_remove(theirs, XPMEM_LIBRARY);
	ours = usrc_preload_list_join(libraries->preload, libraries->xpmem);
	list = ours ? usrc_preload_list_join(theirs, ours) : NULL;
	free(ours);
	return list;
}

static bool use_the_variables(const struct libraries *libraries, const struct preload_settings *settings,
			      bool (*use)(const char *name, const char *value))
{
	char *list = preload_list(libraries);
	bool ok = list && use("LD_PRELOAD", list) &&
		  (!getenv(USRC_GUARD_VARIABLE) || use(USRC_GUARD_VARIABLE, "on")) &&
		  (!settings->stats || use(USRC_STATS_VARIABLE, "1")) &&
		  (!settings->require || use(USRC_REQUIRE_VARIABLE, "1")) &&
		  (!settings->cache || use(CACHE_VARIABLE, "1")) &&
		  (!settings->report || use(USRC_REPORT_VARIABLE, settings->report)) &&
		  (!settings->remote || use(USRC_REMOTE_VARIABLE, settings->remote)) &&
		  (!settings->gpu || use(USRC_GPU_VARIABLE, settings->gpu));

	free(list);
	return ok;
}

static bool set_variable(const char *name, const char *value)
{
	return !setenv(name, value, 1);
}

bool set_environment(const struct libraries *libraries, const struct preload_settings *settings)
{
	return use_the_variables(libraries, settings, set_variable);
}

/* Quotes only a value that needs it, since Slurm would take the quotes for part of it. */
static bool print_variable(const char *name, const char *value)
{
	if (!value[strspn(value, PLAIN_CHARACTERS)]) {
		printf("export %s=%s\n", name, value);
		return true;
	}
	printf("export %s='", name);
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	puts("'");
	return true;
}

bool print_environment(const struct libraries *libraries, const struct preload_settings *settings)
{
	return use_the_variables(libraries, settings, print_variable);
}
