/* SPDX-License-Identifier: MIT */
/*
 * What workload.c needs from a registration cache. Each contestant is a
 * program of its own, so that UCX's memory hooks are in UCX's process only.
 */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <infiniband/verbs.h>

/* UCX registers every buffer with all of these, so every contestant does. */
#define WORKLOAD_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct hold {
	struct ibv_mr *mr;
	const void *reference;		/* whatever the cache's put takes */
};

extern const char *const cache_name;

/* These exit if they fail. */
void cache_open(struct ibv_pd *pd, size_t max_bytes, size_t max_entries);
struct hold cache_get(void *addr, size_t len);
void cache_put(struct hold hold);
void cache_close(void);

/* workload_device.c keeps these, whoever calls libibverbs. */
extern struct device_use {
	size_t registrations;
	size_t bytes, peak_bytes;
} device_use;

#endif
