// SPDX-License-Identifier: MIT
/*
 * Reading another process's memory, through the module and by process_vm_readv().
 * With "count", in a guest whose clock counts instructions; otherwise in GB/s.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>
#include <usrcache/peer.h>

#include "measure.h"

#define MOST (1UL << 20)

struct job {
	struct usrcache_peer *peer;
	struct usrcache_token token;
	pid_t owner;
	char *source, *copy;
	size_t len;
};

static void peer_read(void *arg, int thread, size_t count)
{
	const struct job *job = arg;

	(void)thread;
	while (count--)
		if (usrcache_peer_read(job->peer, &job->token, 0, job->copy, job->len))
			require(0, usrcache_last_error());
}

/* Both sides' work, done by one process so that the clock sees all of it. */
static void whole_message(void *arg, int thread, size_t count)
{
	const struct job *job = arg;
	struct usrcache_token token;

	(void)thread;
	while (count--)
		if (usrcache_peer_export(job->peer, job->source, job->len, USRCACHE_PEER_READ, &token) ||
		    usrcache_peer_read(job->peer, &token, 0, job->copy, job->len) ||
		    usrcache_peer_revoke(job->peer, &token))
			require(0, usrcache_last_error());
}

static void cma_read(void *arg, int thread, size_t count)
{
	const struct job *job = arg;
	const struct iovec here = { job->copy, job->len }, there = { job->source, job->len };

	(void)thread;
	while (count--)
		if (process_vm_readv(job->owner, &here, 1, &there, 1, 0) != (ssize_t)job->len)
			require(0, "process_vm_readv");
}

static char *small_pages(void)
{
	char *pages = mmap(NULL, MOST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED, "mmap");
	madvise(pages, MOST, MADV_NOHUGEPAGE);
	return memset(pages, 1, MOST);
}

static void start_owner(struct job *job)
{
	int channel[2];

	require(!pipe(channel), "pipe");
	job->owner = fork();
	if (!job->owner) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		memset(job->source, 2, MOST);
		if (usrcache_peer_export(job->peer, job->source, MOST, USRCACHE_PEER_READ, &job->token))
			require(0, usrcache_last_error());
		require(write(channel[1], &job->token, sizeof(job->token)) > 0, "write");
		pause();
	}
	close(channel[1]);
	require(read(channel[0], &job->token, sizeof(job->token)) > 0, "the owner's export");
}

int main(int argc, char **argv)
{
	static const size_t lens[] = { 64, 4096, 65536, MOST };
	static const char *const names[] = { "64 B", "4 KiB", "64 KiB", "1 MiB" };
	struct usrcache_peer_attr attr = { .size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL };
	struct job job = { .source = small_pages(), .copy = small_pages() };
	struct contestant ways[] = {
		{ "`process_vm_readv`", cma_read, &job, 0 },
		{ "read", peer_read, &job, 0 },
		{ "export, read and revoke", whole_message, &job, 0 },
	};
	int counting = argc > 1 && !strcmp(argv[1], "count");

	if (usrcache_peer_create(&attr, &job.peer))
		require(0, usrcache_last_error());
	start_owner(&job);

	printf("| %s | %s | %s | %s |\n|---|--:|--:|--:|\n",
	       counting ? "Guest instructions, less the bytes" : "GB/s",
	       ways[0].name, ways[1].name, ways[2].name);
	for (size_t i = 0; i < sizeof(lens) / sizeof(*lens); i++) {
		double len = (double)lens[i];

		job.len = lens[i];
		/* Enough to drown the clock's own cost, and to fit between timer ticks. */
		measure(ways, 3, 1, counting ? 2 * MOST / (job.len + 8192) : 256, 20);
		printf("| %s |", names[i]);
		for (int way = 0; way < 3; way++) {
			double ns = ways[way].best_ns;

			if (!counting)
				printf(" %.2f |", len / ns);
			else if (!way)
				printf(" %.0f |", ns - len);
			else
				printf(" %.0f (%.2f) |", ns - len, (ns - len) / (ways[0].best_ns - len));
		}
		printf("\n");
	}
	return usrcache_peer_destroy(job.peer);
}
