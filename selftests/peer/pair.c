// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <linux/mempolicy.h>

#include "helpers/memory.h"
#include "pair.h"

/* How many pages of each part are used. */
#define NR_USED 8
#define STRIDE (HUGE_PAGE / NR_USED)

/* REMAPPED is apart from PRIVATE, which must keep the anon_vma that a forked peer has too. */
enum part { PRIVATE, REMAPPED, THP, SHMEM, HUGETLB, NR_PARTS };

static void unmap(struct pair *pair __attribute__((unused)), char *addr)
{
	must(!munmap(addr, HUGE_PAGE));
	madvise(map_anon(addr, HUGE_PAGE), HUGE_PAGE, MADV_NOHUGEPAGE);
}

static void dontneed(struct pair *pair __attribute__((unused)), char *addr)
{
	must(!madvise(addr, HUGE_PAGE, MADV_DONTNEED));
}

/* Linux 5.10 spares a page the first time, because the peer has just used it. */
static void page_out(struct pair *pair __attribute__((unused)), char *addr)
{
	for (int i = 0; i < 2; i++)
		must(!madvise(addr, HUGE_PAGE, MADV_PAGEOUT));
}

static void migrate(struct pair *pair __attribute__((unused)), char *addr)
{
	int nodes[NR_USED], status[NR_USED];
	void *pages[NR_USED];

	for (int i = 0; i < NR_USED; i++)
		pages[i] = addr + i * STRIDE;
	must(!syscall(SYS_move_pages, 0, NR_USED, pages, NULL, status, 0));
	for (int i = 0; i < NR_USED; i++)
		nodes[i] = !status[i];
	must(syscall(SYS_move_pages, 0, NR_USED, pages, nodes, status, MPOL_MF_MOVE) >= 0);
}

/* Advice about a part of a huge page splits it, with the anon_vma locked for writing. */
static void split(struct pair *pair __attribute__((unused)), char *addr)
{
	must(!madvise(addr, PAGE, MADV_FREE));
}

static void punch(int file)
{
	must(!fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)HUGE_PAGE));
}

static void punch_shmem(struct pair *pair, char *addr __attribute__((unused)))
{
	punch(pair->shmem);
}

static void punch_hugetlb(struct pair *pair, char *addr __attribute__((unused)))
{
	punch(pair->hugetlb);
}

static const struct way {
	const char *name;
	enum part part;
	void (*take)(struct pair *pair, char *addr);
} ways[] = {
	{ .name = "none" },
	{ "munmap", REMAPPED, unmap },
	{ "MADV_DONTNEED", PRIVATE, dontneed },
	{ "reclaim", PRIVATE, page_out },
	{ "migration", PRIVATE, migrate },
	/* The owner's next write makes the huge page that is then split. */
	{ "MADV_DONTNEED of a huge page", THP, dontneed },
	{ "split of a huge page", THP, split },
	{ "hole in shared memory", SHMEM, punch_shmem },
	{ "reclaim of shared memory", SHMEM, page_out },
	{ "migration of shared memory", SHMEM, migrate },
	{ "hole in hugetlb", HUGETLB, punch_hugetlb },
};

static bool node_has(const struct pair *pair, const struct way *way)
{
	static int has_swap = -1, has_nodes, has_thp;

	if (has_swap < 0) {
		has_swap = read_field("/proc/meminfo", "SwapFree:") > 0;
		has_nodes = !access("/sys/devices/system/node/node1", F_OK);
		has_thp = read_field("/proc/vmstat", "thp_fault_alloc") > 0;
	}
	return (way->take != page_out || has_swap) && (way->take != migrate || has_nodes) &&
	       (way->take != split || has_thp) && (way->part != HUGETLB || pair->hugetlb >= 0);
}

bool pair_next_way(struct pair *pair)
{
	do
		pair->way = (pair->way + 1) % (sizeof(ways) / sizeof(*ways));
	while (!node_has(pair, &ways[pair->way]));
	return pair->way;
}

const char *pair_way_name(const struct pair *pair)
{
	return ways[pair->way].name;
}

static size_t part_offset(const struct pair *pair)
{
	return ways[pair->way].part * HUGE_PAGE;
}

long pair_take(void *arg)
{
	struct pair *pair = arg;

	ways[pair->way].take(pair, pair->buffer.owned + part_offset(pair));
	return 0;
}

static long write_stamp(void *arg)
{
	struct pair *pair = arg;

	pair->stamp++;
	for (size_t at = 0; at < HUGE_PAGE; at += STRIDE)
		*(long *)(pair->buffer.owned + part_offset(pair) + at) = pair->stamp;
	return 0;
}

static long count_stale(void *arg)
{
	struct pair *pair = arg;
	long stale = 0;

	for (size_t at = 0; at < HUGE_PAGE; at += STRIDE)
		stale += *(long *)(pair->buffer.view + part_offset(pair) + at) != pair->stamp;
	return stale;
}

long pair_stale_pages(struct pair *pair)
{
	rank_call(pair->owner, write_stamp, pair);
	return rank_call(pair->peer, count_stale, pair);
}

static bool map_file(char *at, int file)
{
	return mmap(at, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), file, 0) !=
	       MAP_FAILED;
}

static long map_parts(void *arg)
{
	char *parts = align_up(map_anon(NULL, (NR_PARTS + 1) * HUGE_PAGE), HUGE_PAGE);
	struct pair *pair = arg;

	pair->buffer.owned = parts;
	pair->buffer.len = NR_PARTS * HUGE_PAGE;
	madvise(parts, pair->buffer.len, MADV_NOHUGEPAGE);
	madvise(parts + THP * HUGE_PAGE, HUGE_PAGE, MADV_HUGEPAGE);
	must(map_file(parts + SHMEM * HUGE_PAGE, pair->shmem));
	if (!map_file(parts + HUGETLB * HUGE_PAGE, pair->hugetlb))
		pair->hugetlb = -1;
	/* A mapping gets its anon_vma at the first write, and a fork passes on only those. */
	parts[PRIVATE * HUGE_PAGE] = 1;
	parts[THP * HUGE_PAGE] = 1;
	return 0;
}

/* The peer never touches these. They make it take the files' locks when it registers a notifier. */
static long map_files(void *arg)
{
	struct pair *pair = arg;

	must(map_file(NULL, pair->shmem) && (pair->hugetlb < 0 || map_file(NULL, pair->hugetlb)));
	return 0;
}

/* Reclaim passes over a page that waits in another processor's batch for the LRU list. */
static long stay_on_processor(void *unused __attribute__((unused)))
{
	keep_to_this_processor(0);
	return 0;
}

struct pair *pair_start(enum relation relation, bool aslr)
{
	struct pair *pair = common_alloc(sizeof(*pair));

	pair->shmem = memfd_create("pair", 0);
	must(!ftruncate(pair->shmem, (off_t)HUGE_PAGE));
	pair->hugetlb = memfd_create("pair", MFD_HUGETLB);
	must(pair->hugetlb < 0 || !ftruncate(pair->hugetlb, (off_t)HUGE_PAGE));

	pair->owner = rank_exec(aslr);
	rank_call(pair->owner, map_parts, pair);
	pair->peer = rank_beside(pair->owner, relation);
	rank_call(pair->peer, map_files, pair);
	rank_call(pair->owner, stay_on_processor, NULL);
	must(!buffer_attach(&pair->buffer, pair->owner, pair->peer));
	while (pair_next_way(pair))
		must(!pair_stale_pages(pair));
	return pair;
}
