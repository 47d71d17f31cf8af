// SPDX-License-Identifier: MIT
/*
 * The command may be built with kernel headers that are older than io_uring, and run on a newer
 * kernel. So this file declares the little that it needs of <linux/io_uring.h>.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trial.h"
#include "uring.h"

#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#define SYS_io_uring_enter 426
#endif

#define OP_MADVISE 25
#define ENTER_GETEVENTS 1
#define OFFSET_SQ_RING 0
#define OFFSET_CQ_RING 0x8000000
#define OFFSET_SQES 0x10000000

/* The last two lines are offsets into the two rings. */
struct params {
	uint32_t sq_entries, cq_entries, unused[8];
	uint32_t sq_head, sq_tail, sq_unused[4], sq_array, sq_reserved[3];
	uint32_t cq_head, cq_tail, cq_unused[3], cq_cqes, cq_reserved[4];
};

struct submission {
	uint8_t opcode, unused[15];
	uint64_t addr;
	uint32_t len, advice;
	uint64_t reserved[4];
};

struct completion {
	uint64_t user_data;
	int32_t result;
	uint32_t flags;
};

_Static_assert(sizeof(struct params) == 120 && sizeof(struct submission) == 64, "the kernel's sizes");

static void *map_part(int ring, off_t offset, size_t len)
{
	void *part = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);

	trial_need(part != MAP_FAILED, "mmap() of an io_uring");
	return part;
}

void uring_madvise(void *addr, size_t len, int advice)
{
	struct params params = {};
	int ring = syscall(SYS_io_uring_setup, 1, &params);
	struct submission *submission;
	char *sq, *cq;

	if (ring < 0)
		trial_end(NOT_TRIED, "io_uring is missing or turned off: %m.");
	sq = map_part(ring, OFFSET_SQ_RING, params.sq_array + sizeof(uint32_t));
	cq = map_part(ring, OFFSET_CQ_RING, params.cq_cqes + sizeof(struct completion));
	submission = map_part(ring, OFFSET_SQES, sizeof(*submission));

	/* A new ring is all zeroes, so its first slot already names the first submission. */
	*submission = (struct submission) {
		.opcode = OP_MADVISE, .addr = (uintptr_t)addr, .len = len, .advice = advice
	};
	store_release((uint32_t *)(sq + params.sq_tail), 1);
	trial_need(syscall(SYS_io_uring_enter, ring, 1, 1, ENTER_GETEVENTS, NULL, 0L) == 1,
		   "io_uring_enter()");
	while (!load_acquire((uint32_t *)(cq + params.cq_tail)))
		syscall(SYS_io_uring_enter, ring, 0, 1, ENTER_GETEVENTS, NULL, 0L);
	errno = -((struct completion *)(cq + params.cq_cqes))->result;
	trial_need(!errno, "madvise() through io_uring");
}
