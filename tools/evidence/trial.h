/* SPDX-License-Identifier: MIT */
/*
 * A trial is one piece of work in a child process. The command itself never opens an adapter or
 * the module, so a crash or a hang in a driver costs one row of the page and not the page.
 * A trial need not clean up: its exit releases every registration, pin and mapping.
 */
#ifndef USRCACHE_EVIDENCE_TRIAL_H
#define USRCACHE_EVIDENCE_TRIAL_H

#include "core/util.h"

#define REASON_SIZE 320

#define __noreturn __attribute__((__noreturn__))

/* If a trial meets several of the first three, the latest in this list is its outcome. */
enum outcome {
	NOT_TRIED,
	FAILED,		/* an error, a crash or a timeout */
	WRONG_BYTES,
	PASSED,
};

struct verdict {
	enum outcome outcome;
	bool timed_out;
	char why[REASON_SIZE];	/* empty if it passed */
};

/* Call it once. A trial is killed when one of its steps takes longer than @timeout_ms. */
void trial_setup(unsigned int timeout_ms);

/*
 * Runs @body in a child, which passes if @body returns and has made no remark. @body gets a copy
 * of the @size bytes at @found, and whatever it writes there comes back, however the child ends.
 */
struct verdict trial_run(void (*body)(const void *arg, void *found), const void *arg,
			 void *found, size_t size);

/* The rest is for use inside a trial. */

/* Restarts the timeout. @doing is a string constant that can follow "while". */
void trial_step(const char *doing);

/* Records why the trial cannot pass. trial_remark() then returns, and trial_end() does not. */
__printf(2, 3) void trial_remark(enum outcome outcome, const char *format, ...);
__printf(2, 3) __noreturn void trial_end(enum outcome outcome, const char *format, ...);

/* Ends the trial as NOT_TRIED, with errno's message, unless @ok. */
void trial_need(bool ok, const char *call);

/*
 * Forks a second process, which calls @serve for each trial_ask() and ends with the trial.
 * Call it before opening an adapter or the module. Returns the socket for trial_ask().
 */
int trial_start_server(void (*serve)(int request, void *arg), void *arg);

/* Returns when the request has been served. */
void trial_ask(int server, int request);

#endif
