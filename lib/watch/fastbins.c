// SPDX-License-Identifier: MIT
#include <malloc.h>

#include "watch/client.h"
#include "watch/fastbins.h"
#include "watch/runnable.h"

/* glibc's default. It has no call that reads the limit. */
#define DEFAULT_MXFAST (16 * sizeof(size_t))

/* Far more chunks of one size than a thread's tcache takes. */
#define PROBE_CHUNKS 256
#define PROBES 3

/*
 * These names reach glibc past the program's own allocator, which may have taken its locks for
 * the fork by now. They are weak, so that they bring no second allocator into a static program.
 */
#define FROM_GLIBC(name) __attribute__((__weakref__("__libc_" name)))

static FROM_GLIBC("malloc") void *glibc_malloc(size_t size);
static FROM_GLIBC("free") void glibc_free(void *chunk);
static FROM_GLIBC("mallopt") int glibc_mallopt(int option, int value);
static FROM_GLIBC("mallinfo") struct mallinfo glibc_mallinfo(void);

/* The process's fastbins_lock guards these. A child inherits them, as it does glibc's limit. */
static bool suspended, heap_seen;

/* False under another allocator, and from glibc 2.43, which has no fastbins and takes any limit. */
static bool has_fastbins(void)
{
	if (!heap_seen && glibc_malloc && glibc_free && glibc_mallopt && glibc_mallinfo)
		heap_seen = !glibc_mallopt(M_MXFAST, -1) && glibc_mallinfo().arena;
	return heap_seen;
}

/*
 * Frees small chunks, and looks whether the fastbins grow. Bins that are switched off can still
 * hold old chunks, so it is not enough that they have some.
 */
static bool frees_reach_fastbins(void)
{
	void *chunks[PROBE_CHUNKS];
	int before, after;

	for (size_t i = 0; i < PROBE_CHUNKS; i++)
		chunks[i] = glibc_malloc(1);
	before = glibc_mallinfo().smblks;
	for (size_t i = 0; i < PROBE_CHUNKS; i++)
		glibc_free(chunks[i]);
	after = glibc_mallinfo().smblks;
	return after > before;
}

/* The program may have switched them off itself. Another thread can empty them under one probe. */
static bool are_on(void)
{
	for (int i = 0; i < PROBES; i++)
		if (frees_reach_fastbins())
			return true;
	return false;
}

void usrc_fastbins_suspend(void)
{
	if (!usrc_has_other_threads())
		return;
	usrc_lock(&usrc_process->fastbins_lock);
	if (!suspended && has_fastbins() && are_on()) {
		WRITE_ONCE(suspended, true);
		glibc_mallopt(M_MXFAST, 0);
		/* A thread may have been preempted in free(), between reading the limit and its push. */
		usrc_let_other_threads_run();
	}
	usrc_unlock(&usrc_process->fastbins_lock);
}

void usrc_fastbins_resume(void)
{
	if (!READ_ONCE(suspended))
		return;
	usrc_lock(&usrc_process->fastbins_lock);
	if (suspended && !READ_ONCE(usrc_process->forks)) {
		glibc_mallopt(M_MXFAST, DEFAULT_MXFAST);
		WRITE_ONCE(suspended, false);
	}
	usrc_unlock(&usrc_process->fastbins_lock);
}
