// SPDX-License-Identifier: MIT
/*
 * share_scale LIBRARY: what a rank's calls cost as its attachments and the node's ranks grow.
 *
 * Every rank shares all of its memory. Rank 0 is the one that is counted. Its attachments are
 * spread over the other ranks, and each of those is attached to every rank but itself.
 */
#include <semaphore.h>
#include <sys/mman.h>

#include "share_common.h"

#define MAX_RANKS 48
#define LENGTH (64 * KIB)
#define TURNS 10

/* In memory that all the ranks have. */
struct node {
	int ranks;
	xpmem_segid_t segids[MAX_RANKS];
	sem_t all_have_shared, done;
};

static struct node *node;
/* Each rank has its own memory at these addresses. */
static char *source, *place;

static char *touched(char *seen)
{
	require(*(volatile char *)seen == 1, "the attachment's bytes");
	return seen;
}

static void be_other_rank(int rank)
{
	require(!sem_wait(&node->all_have_shared), "sem_wait");
	for (int owner = 0; owner < node->ranks; owner++)
		if (owner != rank)
			touched(attach(get(node->segids[owner]), source, PAGE));
	sem_post(&node->done);
}

static bool wanted_call(const char *call, int attachments)
{
	return wanted("%s: %d attachments, %d ranks", call, attachments, node->ranks);
}

static void count_calls(xpmem_apid_t apid, int attachments)
{
	xpmem_segid_t segid = node->segids[1];
	xpmem_apid_t other;
	char *seen;

	if (wanted_call("attach", attachments))
		show(least(TURNS, NOTHING, seen = attach(apid, source, LENGTH), detach(seen)));
	if (wanted_call("fixed attach", attachments))
		show(least(TURNS, reserve(place, LENGTH), attach_at(apid, source, LENGTH, place), detach(place)));
	if (wanted_call("first load", attachments))
		show(least(TURNS, seen = attach(apid, source, LENGTH), touched(seen), detach(seen)));
	if (wanted_call("detach", attachments))
		show(least(TURNS, seen = touched(attach(apid, source, LENGTH)), detach(seen), NOTHING));
	if (wanted_call("get", attachments))
		show(least(TURNS, NOTHING, other = get(segid), release(other)));
	if (wanted_call("release, with one attachment", attachments))
		show(least(TURNS, touched(attach(other = get(segid), source, LENGTH)), release(other), NOTHING));
	if (wanted_call("munmap of a page that no peer has", attachments))
		show(least(TURNS, small_pages(place, PAGE), munmap(place, PAGE), NOTHING));
	reserve(place, LENGTH);
}

static void start_other_ranks(pid_t *pids)
{
	for (int rank = 1; rank < node->ranks; rank++) {
		pids[rank] = fork();
		require(pids[rank] >= 0, "fork");
		if (pids[rank])
			continue;
		small_pages(source, LENGTH);
		node->segids[rank] = share_all();
		sem_post(&node->done);
		be_other_rank(rank);
		pause();
	}
}

static void wait_for_other_ranks(void)
{
	for (int rank = 1; rank < node->ranks; rank++)
		require(!sem_wait(&node->done), "sem_wait");
}

static int64_t be_rank_0(void *unused, int64_t id)
{
	static const int counts[] = { 10, 1000, 10000 };
	const int others = node->ranks - 1;
	xpmem_apid_t apids[MAX_RANKS] = {};
	pid_t pids[MAX_RANKS] = {};
	int attachments = 0;

	(void)unused;
	start_other_ranks(pids);
	small_pages(source, LENGTH);
	node->segids[0] = share_all();
	wait_for_other_ranks();
	for (int rank = 1; rank <= others; rank++) {
		apids[rank] = get(node->segids[rank]);
		sem_post(&node->all_have_shared);
	}
	wait_for_other_ranks();

	for (size_t i = 0; i < COUNT(counts); i++) {
		for (; attachments < counts[i]; attachments++)
			touched(attach(apids[1 + attachments % others], source, PAGE));
		/* The kernel finishes its deferred work. An idle guest skips the wait. */
		usleep(50000);
		count_calls(apids[1], attachments);
	}
	for (int rank = 1; rank <= others; rank++) {
		release(apids[rank]);
		stop_other(pids[rank]);
	}
	return id;
}

int main(int argc, char **argv)
{
	static const int ranks[] = { 2, MAX_RANKS };
	int64_t unused = 0;

	require(argc == 2, "usage: share_scale LIBRARY");
	calibrate_clock();
	load_library(argv[1]);
	source = free_place(LENGTH);
	place = free_place(LENGTH);
	node = mmap(NULL, sizeof(*node), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(node != MAP_FAILED && !sem_init(&node->all_have_shared, 1, 0) && !sem_init(&node->done, 1, 0),
		"the ranks' memory");

	heading("Calls on 64 KiB, as a rank's other attachments and the ranks grow");
	for (size_t i = 0; i < COUNT(ranks); i++) {
		node->ranks = ranks[i];
		stop_other(start_other(be_rank_0, NULL, &unused));
	}
	return 0;
}
