/* SPDX-License-Identifier: MIT */
/* The kernel's common macros and helpers, for user space. */
#ifndef USRC_UTIL_H
#define USRC_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

#define __aligned(n)	__attribute__((__aligned__(n)))
#define __hidden	__attribute__((__visibility__("hidden")))
/* The quickest kind of thread-local variable. gcc wants it on the definition too. */
#define __initial_exec	__attribute__((__tls_model__("initial-exec")))
#define __printf(a, b)	__attribute__((__format__(printf, a, b)))
#define __noinline	__attribute__((__noinline__))
/* For a function that knowingly reads what other threads may be writing. */
#define __racy		__attribute__((__no_sanitize_thread__))

#define likely(x)	__builtin_expect(!!(x), 1)
#define unlikely(x)	__builtin_expect(!!(x), 0)

#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))
#define SAME_VALUE(a, b) ((long)(a) == (long)(b))
#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))
#define offsetofend(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

#define READ_ONCE(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, value)	__atomic_store_n(p, value, __ATOMIC_RELEASE)
/* A compiler barrier, which emits no instruction. */
#define barrier()		__atomic_signal_fence(__ATOMIC_SEQ_CST)

/*
 * local_inc() increments a counter that only this thread writes. It is a release, and a
 * compiler barrier.
 *
 * load_fenced() is an acquire to the processor, but not to the compiler. On x86-64 it is a plain
 * load, which GCC can fold into the instruction that uses it. GCC may also repeat it, or move it
 * anywhere between the compiler barrier or acquire before it and the compiler barrier after it.
 * So two of them are in order only if there is a compiler barrier between them.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define local_inc(x) ({ __asm__ volatile("inc%z0 %0" : "+m"(x) : : "memory"); })
#define load_fenced(p) (*(p))
#else
#define local_inc(x) do { store_release(&(x), (x) + 1); barrier(); } while (0)
#define load_fenced(p) load_acquire(p)
#endif

/* The number of the highest bit that is set. @value must not be 0. */
static inline unsigned int highest_bit(uint64_t value)
{
	return 63 - __builtin_clzll(value);
}

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* 2^64 over the golden ratio. As a multiplier, it spreads evenly spaced keys evenly. */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

static inline size_t hash_range(uintptr_t addr, size_t len, unsigned int bits)
{
	return (addr * GOLDEN_RATIO + len) * GOLDEN_RATIO >> (64 - bits);
}

/*
 * These locate element @index of an array that grows without moving. It is stored in
 * chunks: the first has @first elements, and each is twice the size of the one before.
 */
static inline unsigned int doubling_chunk(uint32_t index, uint32_t first)
{
	return 31 - __builtin_clz(index / first + 1);
}

static inline uint32_t doubling_offset(uint32_t index, uint32_t first)
{
	return index + first - (first << doubling_chunk(index, first));
}

#endif
