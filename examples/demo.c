// SPDX-License-Identifier: MIT
/*
 * The main job. A sender fills buffers and sends them by RDMA write, while its
 * program reuses, frees and remaps them. The receiver checks every byte.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <usrcache/verbs.h>

#include "loopback.h"

#define LEN (256UL << 10)
#define ROUNDS 60
#define ROUNDS_PER_CHANGE 6

enum { KEPT, FREED, REMAPPED, DROPPED, BUFFERS };

struct result {
	unsigned int transfers, corrupted;
	unsigned long registrations;
};

static struct loopback connection;
static struct ibv_mr *inbox;

static void need(int ok, const char *why)
{
	if (ok)
		return;
	fprintf(stderr, "demo: %s\n", why);
	exit(2);
}

static char *map(void *at)
{
	char *buffer = mmap(at, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	need(buffer != MAP_FAILED, "out of memory");
	return buffer;
}

/* Three everyday ways to get new pages at an old address. */
static void change(char *buffers[BUFFERS])
{
	free(buffers[FREED]);
	buffers[FREED] = malloc(LEN);
	need(!!buffers[FREED], "out of memory");

	syscall(SYS_munmap, buffers[REMAPPED], LEN);
	buffers[REMAPPED] = map(buffers[REMAPPED]);

	madvise(buffers[DROPPED], LEN, MADV_DONTNEED);
}

static void transfer(struct usrcache *cache, char *buffer, struct result *result)
{
	const struct usrcache_reg *reg;
	int err;

	result->transfers++;
	memset(buffer, (int)result->transfers, LEN);

	err = usrcache_get(cache, buffer, LEN, 0, &reg);
	need(!err, usrcache_last_error());
	err = loopback_rdma(&connection, IBV_WR_RDMA_WRITE, buffer, usrcache_verbs_lkey(reg),
			    inbox->addr, inbox->rkey, LEN);
	usrcache_put(cache, reg);

	need(!err, "an RDMA write failed");
	result->corrupted += memcmp(inbox->addr, buffer, LEN) != 0;
}

static struct result run(const char *title, struct ibv_pd *pd, enum usrcache_monitor monitor)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .monitor = monitor };
	struct usrcache_stats stats = { .size = sizeof(stats) };
	char *buffers[BUFFERS] = { map(NULL), malloc(LEN), map(NULL), map(NULL) };
	struct result result = {};
	struct usrcache *cache;
	int err;

	need(!!buffers[FREED], "out of memory");
	err = usrcache_verbs_create(pd, &attr, &cache);
	need(!err, usrcache_last_error());

	for (int round = 0; round < ROUNDS; round++) {
		if (round && round % ROUNDS_PER_CHANGE == 0)
			change(buffers);
		for (int i = 0; i < BUFFERS; i++)
			transfer(cache, buffers[i], &result);
	}

	usrcache_get_stats(cache, &stats);
	result.registrations = stats.registrations;
	usrcache_destroy(cache);
	free(buffers[FREED]);
	for (int i = 0; i < BUFFERS; i++)
		if (i != FREED)
			munmap(buffers[i], LEN);

	printf("%-28s %9u %13lu %9u\n", title, result.transfers, result.registrations,
	       result.corrupted);
	return result;
}

int main(int argc, char **argv)
{
	struct ibv_pd *pd = loopback_open_pd(argc > 1 ? argv[1] : NULL);
	struct result none, ours;

	need(!!pd, "no RDMA device with an active port: see ibv_devinfo");
	need(!loopback_create(&connection, pd), "cannot connect two queue pairs");
	inbox = ibv_reg_mr(pd, map(NULL), LEN, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	need(!!inbox, "cannot register a buffer: see ulimit -l");
	/* glibc would soon raise this, and then keep freed buffers of our size. */
	mallopt(M_MMAP_THRESHOLD, LEN / 2);

	printf("RDMA writes of %lu KiB on %s, from buffers that are reused, freed and remapped\n\n",
	       LEN >> 10, ibv_get_device_name(pd->context->device));
	printf("%-28s %9s %13s %9s\n", "", "transfers", "registrations", "corrupted");
	none = run("no cache", pd, USRCACHE_MONITOR_NONE);
	run("a cache that nobody tells", pd, USRCACHE_MONITOR_MANUAL);
	ours = run("usrcache", pd, USRCACHE_MONITOR_KERNEL);

	ibv_dereg_mr(inbox);
	loopback_destroy(&connection);
	loopback_close_pd(pd);
	return none.corrupted || ours.corrupted || ours.registrations >= none.registrations;
}
