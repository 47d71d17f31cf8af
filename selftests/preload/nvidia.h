/* SPDX-License-Identifier: GPL-2.0-only */
/* A stand-in for NVIDIA's kernel driver. It answers ioctl() on one descriptor, after our library. */
#ifndef TEST_NVIDIA_H
#define TEST_NVIDIA_H

#include <stdint.h>

#define NVIDIA_FD 1000000

#define NV_OK 0
#define NV_ERR_INVALID_ARGUMENT 0x1f
#define NV_ERR_NO_MEMORY 0x51

/* The test sets this to carry out each request. */
extern void (*nvidia_serve)(uint32_t *words);

#endif
