/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_GPU_H
#define USRCACHE_GPU_H

#include <usrcache/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Providers for GPU memory
 *
 * libusrcache-gpu has a &struct usrcache_provider for each of CUDA, ROCm and
 * Level Zero. It loads a vendor's driver when that vendor is named, and never
 * initializes it: until the program does, all memory is host memory.
 *
 * Only CUDA promises an identity that is not reused, so only its memory is
 * cached. The other two providers keep their memory out of the cache, and export
 * it as a dma-buf.
 *
 * None of the three has run on its hardware, so none is on by default.
 */

/**
 * usrcache_gpu_providers() - Get the providers for some vendors' GPUs
 * @names: Any of "cuda", "rocm" and "ze", with commas between them. NULL gives
 *         the providers that are on by default, which may be none.
 * @providers: Receives an array for &struct usrcache_attr, with each named
 *             provider once. It is never freed or changed: do neither.
 * @count: Receives the array's length.
 *
 * It is thread-safe, and may be called again. On failure it sets
 * usrcache_last_error() and leaves its outputs alone.
 *
 * Return: 0; -ENODEV if a named vendor's driver cannot be loaded; -EINVAL, also
 * for an unknown or empty name; -ENOMEM.
 */
int usrcache_gpu_providers(const char *names, const struct usrcache_provider *const **providers,
			   size_t *count);

#ifdef __cplusplus
}
#endif

#endif
