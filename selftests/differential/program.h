/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A correct verbs program that takes random steps, and prints how each one went.
 *
 * Each step has dice of its own, so a seed gives the same steps whatever their outcomes. Between
 * steps the program has one thread.
 */
#ifndef DIFFERENTIAL_PROGRAM_H
#define DIFFERENTIAL_PROGRAM_H

#include <errno.h>
#include <usrcache/verbs.h>

#include "core/util.h"
#include "preload/job.h"
#include "tests/dice.h"

#define NR_BUFFERS 8
#define NR_HELD 4
#define NR_THREADS 3
#define MAX_BUFFER_BYTES (512UL << 10)
#define MAX_TRANSFER_BYTES (16UL << 10)

/* The program has this many huge pages, and reserves the rest of the pool so that it runs dry. */
#define NR_HUGE_PAGES 2

/* A step returns 0, the errno of the call that failed, or this. */
#define WRONG_RESULT (-1)

/* Zero is no limit. */
struct limits {
	size_t memlock, memory, rdma_objects, tasks;
};

extern struct limits limits;

/* The huge kinds come last. */
enum buffer_kind { BUFFER_HEAP, BUFFER_ANONYMOUS, BUFFER_SHARED, BUFFER_HUGE, BUFFER_SHARED_HUGE };

struct buffer {
	enum buffer_kind kind;
	char *addr;		/* NULL if it could not be allocated */
	size_t len;
};

/* A registration that the program holds. */
struct region {
	struct ibv_mr *mr;	/* NULL if there is none */
	const struct usrcache_reg *reg;
	char *addr;
	size_t len;
	int access;
};

/* buffer.c */
int buffer_allocate(struct buffer *buffer, enum buffer_kind kind, struct dice *dice);
void buffer_free(struct buffer *buffer);
int buffer_replace_pages(struct buffer *buffer, struct dice *dice);

/* region.c. With a monitor it registers through libusrcache-verbs, and with -1 through libibverbs. */
void regions_start(int monitor);
uint64_t regions_hits(void);
int region_get(struct region *region, char *addr, size_t len, int access);
int region_get_slice(struct region *region, const struct buffer *buffer, struct dice *dice);
int region_put(struct region *region);

/* Has the adapter read or write part of the region, and checks the bytes. Any thread may call it. */
int region_transfer(const struct region *region, struct dice *dice);

/*
 * The library has no thread and no hooks, so its docs ask these two of a runtime: progress when it
 * has freed memory, and eviction before a call that pins would hinder. Over libibverbs they do nothing.
 */
void runtime_progress(void);
void runtime_evict(void);

/* steps.c */
struct step {
	const char *name;
	int (*take)(struct dice *dice);
	unsigned int weight;
};

/* A step sets this if one of its calls has failed, and it has made that call again. */
extern bool step_tried_again;

const struct step *step_choose(struct dice *dice);

#endif
