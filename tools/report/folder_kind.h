/* SPDX-License-Identifier: MIT */
/* Decides whether the one folder that the command was given is a job's, or holds jobs' folders. */
#ifndef USRCACHE_TOOL_FOLDER_KIND_H
#define USRCACHE_TOOL_FOLDER_KIND_H

enum folder_kind {
	ONE_JOB,
	ONE_JOB_ABOVE_OTHERS,	/* it has reports of its own, and more lie below it */
	MANY_JOBS,
};

enum folder_kind kind_of_folder(char *folder);

#endif
