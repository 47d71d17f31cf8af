/* SPDX-License-Identifier: MIT */
/*
 * What the benchmarks of shares have in common. Each loads a libxpmem, ours or the real one,
 * and is for a guest whose clock counts instructions. share.awk makes tables of their rows.
 */
#ifndef SHARE_COMMON_H
#define SHARE_COMMON_H

#include <stdbool.h>
#include <unistd.h>

#include "../plugins/xpmem/xpmem.h"
#include "measure.h"

#define KIB (1UL << 10)
#define MIB (1UL << 20)
#define PAGE ((size_t)getpagesize())
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Gives the least that @statement costs in @turns, with the clock's own cost taken off. */
#define least(turns, before, statement, after) ({		\
	uint64_t least_ = UINT64_MAX, start_, cost_;		\
	for (int turn_ = 0; turn_ < (turns); turn_++) {		\
		before;						\
		start_ = now_ns();				\
		statement;					\
		cost_ = now_ns() - start_;			\
		least_ = cost_ < least_ ? cost_ : least_;	\
		after;						\
	}							\
	least_ - clock_cost;					\
})
#define NOTHING ((void)0)

extern uint64_t clock_cost;

void calibrate_clock(void);

/* Starts a table. */
void heading(const char *title);

/* Names the next row, and says whether the regular expression in SHARE_ROWS, if set, matches. */
__attribute__((__format__(printf, 1, 2))) bool wanted(const char *format, ...);

/* Prints the row that wanted() last named. */
void show(uint64_t cost);

/* The library's calls. They exit if it fails. */
void load_library(const char *path);
xpmem_segid_t share_all(void);
xpmem_apid_t get(xpmem_segid_t segid);
void release(xpmem_apid_t apid);
char *attach_at(xpmem_apid_t apid, const char *source, size_t len, char *place);
void detach(char *seen);

static inline char *attach(xpmem_apid_t apid, const char *source, size_t len)
{
	return attach_at(apid, source, len, NULL);
}

/* Reserves addresses that start a page table, so that no figure depends on where mmap() put them. */
char *free_place(size_t len);

/* Unmaps what is there, and keeps mmap() from choosing the addresses. */
void reserve(char *at, size_t len);

/* Maps private memory of small pages at @at, and fills it with ones. */
char *small_pages(char *at, size_t len);

/* Forks a process that runs @job and then sleeps. Waits for the job, and puts its result in @id. */
pid_t start_other(int64_t (*job)(void *arg, int64_t id), void *arg, int64_t *id);
void stop_other(pid_t pid);

#endif
