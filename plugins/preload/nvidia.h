/* SPDX-License-Identifier: MIT */
/*
 * Making room on an NVIDIA GPU, where an idle entry can keep freed memory allocated.
 *
 * CUDA's allocation calls cannot be interposed: its runtime is often linked statically, and finds
 * the driver's calls with dlsym(). But each that takes memory ends in an ioctl of the kernel driver.
 */
#ifndef USRC_PRELOAD_NVIDIA_H
#define USRC_PRELOAD_NVIDIA_H

#include <stdbool.h>

bool usrc_nvidia_is_allocation(unsigned long request);

/* Makes such an ioctl. While the GPU has no room, it drops idle device entries and tries again. */
int usrc_nvidia_allocate(int fd, unsigned long request, void *arg);

#endif
