/* SPDX-License-Identifier: GPL-2.0-only */
/* A GPU as a program uses it, through the real driver or a stand-in. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include <stddef.h>

#include "standin/control.h"
#include "test.h"

#define MIB (1UL << 20)

struct gpu {
	const char *name, *soname;
	const char *query_call, *export_call;
	int unknown_error;
	bool cached;
	/* Initializes the driver. It returns NULL, or why there is no GPU. */
	const char *(*start)(void);
	char *(*alloc)(size_t len);
	void (*free)(char *addr);
	/* Works in both directions, and on any thread. */
	void (*copy)(void *to, const void *from, size_t len);
	char *(*alloc_pinned)(size_t len);
	/* These may be NULL. */
	char *(*alloc_managed)(size_t len);
	void (*register_host)(char *addr, size_t len);
	bool (*has_dmabuf)(void);
};

extern const struct gpu cuda_gpu, rocm_gpu, ze_gpu;

extern const struct gpu *gpu;
extern struct standin *standin;		/* NULL with a real driver */

bool driver_has(const char *name);
/* Skips the case if the driver lacks it. */
void *driver_symbol(const char *name);

#define call(name, ...) (((__typeof__(&name))driver_symbol(#name))(__VA_ARGS__))
#define must_call(name, ...) compare(__FILE__, __LINE__, #name, 0, call(name, __VA_ARGS__))

#endif
