/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SOAK_H
#define SOAK_H

#include <pthread.h>

#include "helpers/adapter.h"
#include "core/util.h"
#include "tests/dice.h"

#define NR_BUFFERS 30

struct buffer {
	char *addr;
	size_t len, page;
	int flags, fd;		/* as given to mmap() */
	int advice;

	/* Held to use the bytes or to replace the pages. The jobs in pressure.c ignore it. */
	pthread_mutex_t lock;
	/* If set, the pages are never replaced, so this must stay valid to the end. */
	const struct usrcache_reg *long_lived;
};

/* What all the threads share. */
struct soak {
	struct ibv_pd *pd;
	struct usrcache *cache;
	struct buffer buffers[NR_BUFFERS];
	unsigned long checked_bytes, wrong_bytes, false_invalidations;
};

extern struct soak soak;

#define add_to(counter, n) __atomic_fetch_add(&(counter), n, __ATOMIC_RELAXED)

struct worker {
	struct dice dice;
	void *state;		/* the job's own */
};

/* A kind of thread. To add one, define it and list it in main.c. */
struct job {
	const char *name;
	unsigned int threads;
	unsigned int pause_ms;			/* between steps */
	void (*create)(void);			/* optional: what its threads share */
	void (*start)(struct worker *worker);	/* optional */
	void (*step)(struct worker *worker);
	void (*stop)(struct worker *worker);	/* optional */
	/* Optional. It adds to the job's line of the report, and says whether all of the job happened. */
	bool (*destroy)(void);

	/* Numbers in /proc or /sys that it needs for the length of the run. */
	struct setting {
		const char *path;
		long value;
	} settings[3];
	/* Lines of /proc/vmstat. The run fails unless each has risen. */
	const char *counters[3];
};

extern const struct job transfer_job, peer_job, share_job, freelist_job, device_job;
extern const struct job replace_job, fork_job;
extern const struct job compaction_job, ksm_job, collapse_job, swap_job, numa_job, oom_job;

void buffers_create(void);
/* Counts the long-lived registrations that were invalidated, and puts them all. */
void buffers_release(void);
/* Adds the range to the checked bytes, and those that differ to the wrong ones. */
void check_bytes(const char *got, const char *expected, size_t len);

/* Shares a range, and attaches it for good. */
char *attach_own(char *addr, size_t len);

/* The program runs itself with this argument, as the OOM killer's victim. */
#define VICTIM_ARGUMENT "--oom-victim"
int oom_victim_main(void);

#endif
