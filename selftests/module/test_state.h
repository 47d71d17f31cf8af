/* SPDX-License-Identifier: GPL-2.0-only */
/* What the device's operations work on: an open, some memory, and the names of what they made. */
#ifndef SELFTEST_TEST_STATE_H
#define SELFTEST_TEST_STATE_H

#include "tests/dice.h"
#include "helpers/util.h"

/*
 * Far from all that the kernel places itself. Nothing else moves into a hole
 * here, and a pointer with a wrong bit does not reach the test's own data.
 */
#define STATE_BASE ((char *)(64UL << 30))
#define STATE_MAX (4 * HUGE_PAGE)
/* Where the process attaches its own memory. */
#define STATE_VIEW (STATE_BASE + 4 * STATE_MAX)
/* Where it maps its gates. */
#define STATE_GATES (STATE_BASE + 6 * STATE_MAX)

enum backing {
	BACKING_ANON,
	BACKING_THP,
	BACKING_SHMEM,
	BACKING_SHMEM_PRIVATE,
	BACKING_FILE,
	BACKING_FILE_PRIVATE,
	BACKING_HUGETLB,
	BACKING_HUGETLB_SHARED,
	NR_BACKINGS,
};

/* The last few ids of one kind. Threads race for them on purpose. */
struct recent {
	uint64_t ids[32];
	unsigned int count;
};

struct test_state {
	int fd;
	char *memory;		/* at STATE_BASE */
	size_t len;
	char *buffer;		/* HUGE_PAGE bytes for the module to write to */
	int shmem, file;	/* behind the memory, at the same offsets */
	bool read_only;		/* requests must not ask to write to the memory */
	struct recent watches;
	struct recent starts;	/* of those watches, in step unless threads raced */
	uint64_t kept[256];	/* every watch that was made with USRCACHE_WATCH_KEEP */
	unsigned int nr_kept;	/* atomic; any that did not fit have been removed */
	struct recent shares, attachments;
	struct recent grants;	/* indexes of these: */
	struct usrcache_grant_token tokens[32];
};

struct range {
	char *addr;
	size_t len;
};

/* One for each process. Its memory starts as BACKING_ANON. */
void state_open(struct test_state *state, size_t len);
/* Replaces part of the memory. The hugetlb kinds widen @range to whole huge pages. */
bool state_map(const struct test_state *state, struct range range, enum backing kind);
/* Whole pages, likely to overlap earlier choices. With no dice, all of the memory. */
struct range state_range(const struct test_state *state, struct dice *dice);

void remember(struct recent *recent, uint64_t id);
/* With no dice, the newest. */
uint64_t recall(const struct recent *recent, struct dice *dice);

/* Is nothing charged to this address space? Leaves its memlock limit at one page. */
bool nothing_is_charged(void);

#endif
