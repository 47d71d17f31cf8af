/* SPDX-License-Identifier: GPL-2.0-only */
/* A cache that lies on libfabric's. If one is linked in, libfabric.c registers buffers with it. */
#ifndef UPPER_CACHE_H
#define UPPER_CACHE_H

#include <rdma/fi_domain.h>

struct upper_cache {
	/* Before the domain is opened, and after. */
	void (*prepare)(void);
	void (*open)(struct fid_domain *domain);
	void (*close)(void);
	/* Returns what put() takes. */
	void *(*get)(const void *buffer, size_t len, void **descriptor);
	void (*put)(void *registration);
};

extern const struct upper_cache *upper_cache;

#endif
