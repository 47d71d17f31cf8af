// SPDX-License-Identifier: MIT
/* share_pass LIBRARY: what a peer's first pass over an attachment costs. It touches one byte a page. */
#include <stdlib.h>
#include <sys/mman.h>

#include "share_common.h"

#define LENGTH (4 * MIB)
#define SPARSE_LENGTH (16 * MIB)
#define MAX_TOUCHES (LENGTH / (4 * KIB))
#define TURNS 2

enum memory { PRIVATE, SHARED, THP, HUGETLB };
enum state { WRITTEN, UNTOUCHED, FORKED };
enum access { LOADS, STORES, LOADS_THEN_STORES, UPDATES };
enum order { FORWARD, BACKWARD, RANDOM };

static const char *const memories[] = { "private", "shared", "THP", "hugetlb" };
static const char *const states[] = { "written", "untouched", "copy-on-write" };
static const char *const accesses[] = { "loads", "stores", "loads then stores", "load+store" };
static const char *const orders[] = { "forward", "backward", "random" };

struct pass {
	enum memory memory;
	enum state state;
	enum access access;
	enum order order;
	size_t len, stride;
	bool with_attach;	/* the attach and the detach are counted too */
};

/* Where each owner maps its memory. */
static char *source;
static size_t offsets[MAX_TOUCHES], touches;

static void map_source(const struct pass *pass)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (pass->memory == HUGETLB ? MAP_HUGETLB : 0), fd = -1;

	if (pass->memory == SHARED) {
		flags = MAP_SHARED;
		fd = memfd_create("source", 0);
		require(fd >= 0 && !ftruncate(fd, (off_t)pass->len), "memfd_create");
	}
	require(mmap(source, pass->len, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == source, "mmap");
	if (pass->memory != HUGETLB)
		require(!madvise(source, pass->len, pass->memory == THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE), "madvise");
}

static int64_t do_nothing(void *unused, int64_t id)
{
	(void)unused;
	return id;
}

static int64_t be_owner(void *arg, int64_t unused)
{
	const struct pass *pass = arg;

	map_source(pass);
	if (pass->state != UNTOUCHED)
		for (size_t i = 0, page = PAGE; i < pass->len; i += page)
			source[i] = 1;
	if (pass->state == FORKED)
		start_other(do_nothing, NULL, &unused);
	return share_all();
}

static void choose_offsets(const struct pass *pass)
{
	unsigned int seed = 1;

	touches = pass->len / pass->stride;
	for (size_t i = 0; i < touches; i++)
		offsets[i] = (pass->order == BACKWARD ? touches - 1 - i : i) * pass->stride;
	for (size_t i = 1; pass->order == RANDOM && i < touches; i++) {
		size_t other = rand_r(&seed) % (i + 1), offset = offsets[i];

		offsets[i] = offsets[other];
		offsets[other] = offset;
	}
}

static void touch(const struct pass *pass, volatile char *seen)
{
	size_t n = touches, sum = 0;

	if (pass->access == LOADS || pass->access == LOADS_THEN_STORES)
		for (size_t i = 0; i < n; i++)
			sum += seen[offsets[i]];
	if (pass->access == STORES || pass->access == LOADS_THEN_STORES)
		for (size_t i = 0; i < n; i++)
			seen[offsets[i]] = 2;
	if (pass->access == UPDATES) {
		for (size_t i = 0; i < n; i++) {
			sum += seen[offsets[i]];
			seen[offsets[i]] = 2;
		}
	}
	require(sum == (pass->access == STORES || pass->state == UNTOUCHED ? 0 : n), "the attachment's bytes");
}

/* Each turn has a new owner, so that nothing is left of an earlier pass. */
static uint64_t one_turn(struct pass *pass)
{
	int64_t segid = 0;
	pid_t owner = start_other(be_owner, pass, &segid);
	xpmem_apid_t apid = get(segid);
	uint64_t cost;
	char *seen;

	/* The kernel finishes freeing the last owner. An idle guest skips the wait. */
	usleep(50000);
	if (pass->with_attach)
		cost = least(1, NOTHING, (touch(pass, seen = attach(apid, source, pass->len)), detach(seen)), NOTHING);
	else
		cost = least(1, seen = attach(apid, source, pass->len), touch(pass, seen), detach(seen));
	release(apid);
	stop_other(owner);
	return cost;
}

static void count(struct pass pass, const char *note)
{
	uint64_t best = UINT64_MAX;

	if (!wanted("%s%s, %s, %s, %s", note, memories[pass.memory], states[pass.state], accesses[pass.access],
		    orders[pass.order]))
		return;
	pass.len = pass.len ?: LENGTH;
	pass.stride = pass.stride ?: PAGE;
	choose_offsets(&pass);
	for (int turn = 0; turn < TURNS; turn++) {
		uint64_t cost = one_turn(&pass);

		best = cost < best ? cost : best;
	}
	show(best);
}

static void every_page_in_order(enum state state)
{
	struct pass pass = { .state = state };

	for (pass.memory = PRIVATE; pass.memory <= HUGETLB; pass.memory++)
		for (pass.access = LOADS; pass.access <= UPDATES; pass.access++)
			for (pass.order = FORWARD; pass.order <= BACKWARD; pass.order++)
				count(pass, "");
}

static void loads_and_stores(struct pass pass, const char *note)
{
	for (pass.access = LOADS; pass.access <= STORES; pass.access++)
		count(pass, note);
}

static void written_and_untouched(struct pass pass, const char *note)
{
	for (pass.state = WRITTEN; pass.state <= UNTOUCHED; pass.state++)
		loads_and_stores(pass, note);
}

int main(int argc, char **argv)
{
	require(argc == 2, "usage: share_pass LIBRARY");
	calibrate_clock();
	load_library(argv[1]);
	source = free_place(SPARSE_LENGTH);

	heading("A first pass over 4 MiB that the owner has written");
	every_page_in_order(WRITTEN);
	heading("A first pass over 4 MiB that the owner has not touched");
	every_page_in_order(UNTOUCHED);

	heading("Other first passes");
	written_and_untouched((struct pass) { .order = RANDOM }, "4 MiB: ");
	written_and_untouched((struct pass) { .len = SPARSE_LENGTH, .stride = 256 * KIB }, "every 256 KiB of 16 MiB: ");
	written_and_untouched((struct pass) { .len = SPARSE_LENGTH, .stride = 2 * MIB }, "every 2 MiB of 16 MiB: ");
	written_and_untouched((struct pass) { .len = 64 * KIB, .with_attach = true }, "64 KiB with attach and detach: ");
	written_and_untouched((struct pass) { .with_attach = true }, "4 MiB with attach and detach: ");
	loads_and_stores((struct pass) { .state = FORKED }, "4 MiB: ");
	loads_and_stores((struct pass) { .state = FORKED, .memory = THP }, "4 MiB: ");
	return 0;
}
