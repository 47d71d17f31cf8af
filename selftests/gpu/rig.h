/* SPDX-License-Identifier: GPL-2.0-only */
/* A cache with the GPU's provider, over a device whose transfers are judged by their bytes. */
#ifndef GPU_RIG_H
#define GPU_RIG_H

#include <usrcache/gpu.h>

#include "gpu.h"

struct device {
	const char *name;
	/* Returns false if the machine has no such device. */
	bool (*create)(struct usrcache_attr *attr, struct usrcache **cache);
	/* Sends @len bytes at @addr to @to, through a registration. */
	void (*send)(const struct usrcache_reg *reg, const char *addr, size_t len, char *to);
	/* Tells whether it can register the range at all, with no cache. NULL means always. */
	bool (*can_register)(char *addr, size_t len);
};

/* The verbs device is missing from a build without libibverbs. */
extern const struct device counting_device, verbs_device __attribute__((__weak__));

extern const struct device *device;
extern const struct usrcache_provider *provider;
extern struct usrcache *cache;
extern bool gpu_is_started;
/* A case sets this if it destroys the cache itself. */
extern bool keep_cache;
/* A case may set these before it starts the cache. */
extern unsigned int cache_flags;

/* These set the variables above. start() does both. */
void start_cache(void);
void start_gpu(void);
void start(void);

/* Writes bytes that depend on their address and on @seed. */
void fill(char *addr, size_t len, unsigned int seed);
/* Gets, sends and puts. The bytes that arrive must be those of fill() with @seed. */
void send_checked(char *addr, size_t len, unsigned int seed);
/* Exports a dma-buf, and judges it by its bytes if it is a stand-in's. */
int export_checked(char *addr, size_t len, unsigned int seed);
/* Skips the case if the GPU has no dma-buf. False means that the driver is too old for one. */
bool need_dmabuf(void);

int query(const void *addr, struct usrcache_allocation *allocation);
struct usrcache_stats stats(void);
/* Says how often an address came back. A case that saw none do so has shown little. */
void need_reuse(unsigned int times);

#endif
