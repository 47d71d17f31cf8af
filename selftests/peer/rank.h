/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Processes and threads that run functions when a test asks them to. The test chooses how they
 * are related, which decides what locks they have in common. It stays out of their shares, so
 * it can go on while they are stuck. They inherit the descriptors that it has when they start.
 */
#ifndef SELFTEST_RANK_H
#define SELFTEST_RANK_H

#include "helpers/util.h"

struct rank;
/* A function of the test's own program. Its argument is usually from common_alloc(). */
typedef long rank_fn(void *arg);

enum relation {
	EXECED,		/* a process that has nothing to do with the other */
	FORKED,		/* the other's child, with no exec() */
	SELF,		/* a thread of the other */
};

/* Zeroed memory that the test and all its ranks have at one address. */
void *common_alloc(size_t size);

/* Without @aslr, the stack is at the very top of the address space. */
struct rank *rank_exec(bool aslr);
struct rank *rank_beside(struct rank *other, enum relation relation);
/* Kills them all, and waits for them. */
void ranks_end(void);

/* rank_call() is the other two together. The test aborts if the rank dies. */
long rank_call(struct rank *rank, rank_fn *fn, void *arg);
void rank_ask(struct rank *rank, rank_fn *fn, void *arg);
long rank_answer(struct rank *rank);

bool rank_has_answered(struct rank *rank);
/* Whether it sleeps in the kernel, as for a lock, and does not wake while we look. */
bool rank_is_blocked(struct rank *rank);
pid_t rank_tid(const struct rank *rank);

/* Memory that one rank owns and another attaches. */
struct buffer {
	char *owned;
	size_t len;
	uint64_t share;
	char *view;
};

/* Private memory in small pages, which nobody has touched. */
struct buffer *buffer_create(struct rank *owner, size_t len);
/* The owner shares its address space, and the peer attaches. Gives 0 or the attach's error. */
int buffer_attach(struct buffer *buffer, struct rank *owner, struct rank *peer);
/* These are for rank_call(), with a buffer. */
long buffer_discard(void *buffer);
long buffer_write_owned(void *buffer);	/* a 1 at the start of each page */
long buffer_write_view(void *buffer);
/* These take an address, and give what try_load() does, or try_store() of a 1. */
long load_byte(void *addr);
long store_one(void *addr);
/* Of the shares that the rank has made. */
long mapped_bytes(struct rank *owner);
long faulted_bytes(struct rank *owner);

/* How long a test of a race goes on: @usual, unless USRCACHE_TEST_ROUNDS is set. */
long test_rounds(long usual);

#endif
