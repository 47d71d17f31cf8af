/* SPDX-License-Identifier: MIT */
/*
 * What libxpmem keeps for a process: an open of the device, and its segments and permits.
 *
 * A segment is a share, and its id is the share's. The module knows nothing of permits: a
 * permit's id is the tag of its attachments. Attachments are not recorded here, because a
 * program may munmap() one, and only the module can tell.
 */
#ifndef USRC_XPMEM_PROCESS_H
#define USRC_XPMEM_PROCESS_H

#include <pthread.h>

#include "report/process.h"
#include "table.h"
#include "watch/device.h"

/* A forked child finds this zero. */
struct process {
	/* Held for the whole of a call, so that no attachment outlives its permit's release. */
	pthread_mutex_t lock;
	bool is_open;
	bool uses_own_stack;	/* xpmem_attach() has returned an address that is no attachment */
	struct usrc_device device;
	struct table segments, permits;
};

/* Returns NULL if there is no memory. */
struct process *process_lock(void);

/* Also makes XPMEM's return value and errno from @result, which may be a negative errno. */
int64_t process_unlock(struct process *process, int64_t result);

/* Makes an ioctl, opening the device if need be. Returns 0, or the errno that XPMEM would. */
int process_call(struct process *process, unsigned long command, void *arg);

/* Returns the rights that the module offers, or a negative errno. */
int process_rights(struct process *process);

/* Returns 0 if the segment can be attached so, or a negative errno. */
int process_check(struct process *process, int64_t segid, bool writable);

/* Only the libraries of "usrcache run" have this. */
#pragma weak usrcache_run_count_xpmem

/* Counts a call that has succeeded for the job's report, if there is one. Returns @result. */
static inline int64_t counted(enum usrc_xpmem_count what, int64_t result)
{
	if (result != -1 && usrcache_run_count_xpmem)
		usrcache_run_count_xpmem(what);
	return result;
}

static inline int fail(int error)
{
	errno = error;
	return -1;
}

#endif
