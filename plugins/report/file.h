/* SPDX-License-Identifier: MIT */
/*
 * Writing a summary out. A failure never harms the program: it raises no signal and leaves
 * errno alone. Nothing here is a cancellation point, takes a lock or calls malloc().
 */
#ifndef USRC_REPORT_FILE_H
#define USRC_REPORT_FILE_H

#include <limits.h>
#include <sys/types.h>

#include "summary.h"

#define USRC_IDENTITY_SIZE 48

/* A process's report, which is written again whenever it changes. */
struct usrc_report_file {
	/* The caller may set these. The rest is zero until the first time. */
	bool is_quiet;		/* nothing is printed if the report is lost */
	const char *identity;	/* of the placeholder, if a prolog has chosen it */

	unsigned int number;	/* 1 for HOST.PID.json, and N + 1 for HOST.PID.N.json */
	size_t size;
	bool says_unprotected;
	bool is_open;		/* @fd was this file, but the program may have closed it */
	int fd;
	dev_t device;
	ino_t inode;

	/* Room to work in: we run deep inside a send, perhaps on a small stack. */
	struct usrc_text text;
	char path[PATH_MAX];
};

/* Makes one write to standard error, so that ranks which share it do not mix their lines. */
void usrc_print_line(const struct usrc_text *line);

/* Prints the line of --stats. Only one thread may call this. */
void usrc_summary_print(const struct usrc_summary *summary);

/*
 * Makes the file in @dir, or replaces its text. Returns 0 or an errno. If a finished report is
 * lost, it says so.
 */
int usrc_summary_save(const struct usrc_summary *summary, const char *dir,
		      struct usrc_report_file *file);

#endif
