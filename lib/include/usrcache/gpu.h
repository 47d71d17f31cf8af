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
 * All three leave pinned or registered host memory to the module. If the driver gives an
 * unexpected error, or is shutting down at exit, the range is registered uncached and
 * counted in provider_failures. A child that is forked after the provider has seen the
 * driver running never calls the driver. There "cuda" claims no memory, since CUDA cannot
 * start again, and with "rocm" or "ze" nothing is cached at all.
 *
 * "cuda" caches by CU_POINTER_ATTRIBUTE_BUFFER_ID, at one driver call for a hit, or one for
 * each mapping that the entry spans. The calling thread needs no current context. On a miss
 * the provider borrows the allocation's context, or the GPU's primary context if that is
 * active. It never creates one, so memory of a pool or of cuMemMap() goes uncached if
 * neither the GPU nor the thread has one. It exports a dma-buf from CUDA 11.7 on, but not
 * of managed memory. It gives each GPU's size, and as its window the size of its BAR1 in sysfs.
 * It calls on_free when libcuda gives a mapping back to its kernel driver, which it learns by
 * redirecting that library's calls of ioctl(). If it cannot do that, it does not promise to.
 *
 * "rocm" exports a dma-buf if the runtime has hsa_amd_portable_export_dmabuf(). It cannot
 * recognize memory from hipMallocManaged(). That is ordinary anonymous pages, or pinned
 * host memory, and is left to the module.
 *
 * "ze" exports an allocation only if it fills its dma-buf, because the driver does not say
 * where in the dma-buf it lies. So it exports no pooled allocation, no shared memory, and no
 * range that spans allocations. It finds the drivers with zeDriverGet(). The specification
 * forbids mixing that with zeInitDrivers(), though the loader does not refuse it.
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
