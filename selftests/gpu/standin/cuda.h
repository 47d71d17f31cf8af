/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the stand-in libcuda.so.1 share. */
#ifndef STANDIN_CUDA_H
#define STANDIN_CUDA_H

#include "gpu/api/cuda.h"
#include "memory.h"

#pragma GCC visibility push(hidden)

/* The one context, which is the one device's primary context. */
extern struct context {
	unsigned int flags;
	long references;
} primary;

/* These give the error that a call must return at once, or 0. @injected is from LOCKED_CALL(). */
int needs_driver(int injected);
int needs_context(int injected);

/* Requests to the nvidia-uvm module, from uvm_ioctl.h. */
enum {
	UVM_UNREGISTER_GPU_VASPACE = 26,
	UVM_FREE = 34,
	UVM_UNMAP_EXTERNAL = 66,
	UVM_INITIALIZE = 0x30000001,
};

/* Makes the request through libc, as the real driver does, but of no descriptor. */
void ask_uvm(unsigned long request, const void *base, size_t len);

#pragma GCC visibility pop

static inline char *to_pointer(unsigned long long addr)
{
	return (char *)(uintptr_t)addr;
}

#endif
