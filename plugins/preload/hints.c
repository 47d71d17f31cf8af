// SPDX-License-Identifier: MIT
/*
 * The calls of libc that a cache's pins, or the releaser's presence, would make fail or do less.
 * Each has the obstacle removed, and goes on to libc unchanged.
 *
 * These are hints. A program that goes round them loses what they do, but gets no stale hit.
 * Any of them may run in a signal handler or inside an allocator, so they take no lock.
 */

/* We define both mmap() and mmap64(), so the headers must not turn one into the other. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libc.h"
#include "protection.h"
#include "releaser.h"

/* Older headers lack these. */
#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Allocators use MADV_FREE all the time, and less than this is not worth waking a thread for. */
#define MIN_FREED_BYTES (1UL << 20)

#ifdef __x86_64__
#define FIRST_LIBC_VERSION "GLIBC_2.2.5"
#else
#define FIRST_LIBC_VERSION "GLIBC_2.17"
#endif

/*
 * UCX, libfabric and Open MPI find mmap() and madvise() with dlsym(), and patch their code. They
 * must find libc's, or they would miss the calls that malloc() makes. So these two of ours have a
 * version that is not the default: the dynamic linker binds programs to it, and dlsym() skips it.
 * Link-time optimization needs the attribute, which GCC has from version 10 on.
 */
#if __has_attribute(__symver__)
__interposed __attribute__((__symver__("mmap@" FIRST_LIBC_VERSION))) __typeof__(mmap) unseen_mmap;
__interposed __attribute__((__symver__("madvise@" FIRST_LIBC_VERSION))) __typeof__(madvise) unseen_madvise;
#else
__interposed __typeof__(mmap) unseen_mmap;
__interposed __typeof__(madvise) unseen_madvise;
__asm__(".symver unseen_mmap, mmap@" FIRST_LIBC_VERSION);
__asm__(".symver unseen_madvise, madvise@" FIRST_LIBC_VERSION);
#endif

/*
 * On a network's file system fstatfs() goes to the servers, and may wait for one that is down.
 * Only files of tmpfs and hugetlbfs have seals, and the kernel says so by itself.
 */
static bool is_in_hugetlbfs(int fd)
{
	struct statfs fs;

	return usrc_next(syscall)(SYS_fcntl, (long)fd, (long)F_GET_SEALS) >= 0 && !fstatfs(fd, &fs) &&
	       (uint32_t)fs.f_type == HUGETLBFS_MAGIC;
}

/* Huge pages come from a small pool, so the very next call may need those that were just freed. */
static void before_allocating_in(int fd)
{
	int saved_errno = errno;

	if (usrc_releaser_is_running() && is_in_hugetlbfs(fd))
		usrc_release_dead();
	errno = saved_errno;
}

static void before_mmap(int flags, int fd)
{
	if (flags & MAP_HUGETLB)
		usrc_release_dead();
	else if (!(flags & MAP_ANONYMOUS))
		before_allocating_in(fd);
}

/* The ring of a perf event shares the memlock limit with registrations, and says EPERM at it. */
static bool should_mmap_again(long ret, int flags)
{
	return ret == -1 && errno == EPERM && !(flags & MAP_ANONYMOUS) && usrc_release_idle();
}

/* A pinned page cannot move. One pin holds a whole transparent huge page, so go a little wider. */
static void before_moving(uintptr_t addr, size_t len)
{
	size_t page = getpagesize(), huge_page = page / sizeof(uint64_t) * page;
	uintptr_t start = addr & -huge_page, end = (addr + len + huge_page - 1) & -huge_page;

	if (end > start)
		usrc_release_range(start, end - start, true);
}

static void before_madvise(uintptr_t addr, size_t len, int advice)
{
	if (advice == MADV_COLLAPSE || advice == MADV_PAGEOUT)
		before_moving(addr, len);
	/* The pages stay mapped, so the module says nothing, and the kernel cannot take pinned ones. */
	else if (advice == MADV_FREE && len >= MIN_FREED_BYTES)
		usrc_release_range(addr, len, false);
}

/* The kernel will not seal a file against writing while any of its pages is pinned. */
static void before_fcntl(int command, unsigned int arg)
{
	if (command == F_ADD_SEALS && arg & F_SEAL_WRITE)
		usrc_release_idle();
}

/* These bits say which capabilities the calling thread keeps when its user changes. */
static void before_prctl(int option)
{
	if (option == PR_SET_SECUREBITS)
		usrc_releaser_stop();
}

static void before_syscall(long number, const long *args)
{
	switch (number) {
	case SYS_mmap:
		before_mmap((int)args[3], (int)args[4]);
		break;
	case SYS_madvise:
		before_madvise(args[0], args[1], (int)args[2]);
		break;
	case SYS_mbind:
		if (args[5] & (MPOL_MF_MOVE | MPOL_MF_MOVE_ALL))
			before_moving(args[0], args[1]);
		break;
	case SYS_move_pages:
		/* With no nodes it only asks where the pages are. */
		if (args[3])
			usrc_release_idle();
		break;
	case SYS_migrate_pages:
		usrc_release_idle();
		break;
	case SYS_prctl:
		before_prctl((int)args[0]);
		break;
	/*
	 * These change the calling thread alone. libc's setuid() and its like then make every thread
	 * try, and abort if they do not all get the same answer.
	 */
	case SYS_setuid:
	case SYS_setreuid:
	case SYS_setresuid:
	case SYS_setgid:
	case SYS_setregid:
	case SYS_setresgid:
	case SYS_setgroups:
	case SYS_unshare:
	case SYS_setns:
	case SYS_capset:
		usrc_releaser_stop();
		break;
	case SYS_exit:
		usrc_releaser_before_thread_exit();
		break;
	}
}

/* libc has no functions for NUMA, so libnuma and hwloc come this way. */
__interposed long syscall(long number, ...)
{
	long args[USRC_SYSCALL_ARGS], ret;

	usrc_syscall_args(args, number);
	before_syscall(number, args);
	ret = usrc_next(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	if (number == SYS_mprotect || number == SYS_pkey_mprotect)
		usrc_protection_note(args[0], args[1], (int)args[2]);
	return ret;
}

static void *mmap_through(__typeof__(mmap) *next, void *addr, size_t len, int prot, int flags, int fd,
			  off_t offset)
{
	void *ret;

	before_mmap(flags, fd);
	ret = next(addr, len, prot, flags, fd, offset);
	if (should_mmap_again((long)ret, flags))
		ret = next(addr, len, prot, flags, fd, offset);
	return ret;
}

void *unseen_mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return mmap_through(usrc_next(mmap), addr, len, prot, flags, fd, offset);
}

/* A name that ends in 64 is no alias, since the next library may stand in front of that one alone. */
__interposed void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	return mmap_through(usrc_next(mmap64), addr, len, prot, flags, fd, offset);
}

__interposed int shmget(key_t key, size_t size, int flags)
{
	if (flags & SHM_HUGETLB)
		usrc_release_dead();
	return usrc_next(shmget)(key, size, flags);
}

__interposed int fallocate(int fd, int mode, off_t offset, off_t len)
{
	before_allocating_in(fd);
	return usrc_next(fallocate)(fd, mode, offset, len);
}

__interposed int fallocate64(int fd, int mode, off64_t offset, off64_t len)
{
	before_allocating_in(fd);
	return usrc_next(fallocate64)(fd, mode, offset, len);
}

__interposed int posix_fallocate(int fd, off_t offset, off_t len)
{
	before_allocating_in(fd);
	return usrc_next(posix_fallocate)(fd, offset, len);
}

__interposed int posix_fallocate64(int fd, off64_t offset, off64_t len)
{
	before_allocating_in(fd);
	return usrc_next(posix_fallocate64)(fd, offset, len);
}

int unseen_madvise(void *addr, size_t len, int advice)
{
	before_madvise((uintptr_t)addr, len, advice);
	return usrc_next(madvise)(addr, len, advice);
}

__interposed int fcntl(int fd, int command, ...)
{
	va_list args;
	long arg;

	va_start(args, command);
	arg = va_arg(args, long);
	va_end(args);
	before_fcntl(command, arg);
	return usrc_next(fcntl)(fd, command, arg);
}

__interposed int fcntl64(int fd, int command, ...)
{
	va_list args;
	long arg;

	va_start(args, command);
	arg = va_arg(args, long);
	va_end(args);
	before_fcntl(command, arg);
	/* glibc has it from 2.28. A program on an older one may look for it, and find ours. */
	return (usrc_next(fcntl64) ?: usrc_next(fcntl))(fd, command, arg);
}

/* A call that fails may have changed part of the range, so these two note it all the same. */
__interposed int mprotect(void *addr, size_t len, int prot)
{
	int ret = usrc_next(mprotect)(addr, len, prot);

	usrc_protection_note((uintptr_t)addr, len, prot);
	return ret;
}

__interposed int pkey_mprotect(void *addr, size_t len, int prot, int key)
{
	/* glibc has it from 2.27. */
	int ret = usrc_next(pkey_mprotect) ? usrc_next(pkey_mprotect)(addr, len, prot, key) :
		  (int)usrc_next(syscall)(SYS_pkey_mprotect, addr, len, (long)prot, (long)key);

	usrc_protection_note((uintptr_t)addr, len, prot);
	return ret;
}

/*
 * The next three change the calling thread alone, and the kernel refuses some of their uses in a
 * process that has another. The next miss starts a releaser that inherits the change.
 */
__interposed int unshare(int flags)
{
	usrc_releaser_stop();
	return usrc_next(unshare)(flags);
}

__interposed int setns(int fd, int type)
{
	usrc_releaser_stop();
	return usrc_next(setns)(fd, type);
}

/* libc exports this, but no header of its own declares it. */
__interposed __typeof__(*usrc_libc.capset) capset;

int capset(void *header, const void *data)
{
	usrc_releaser_stop();
	return usrc_next(capset)(header, data);
}

__interposed int prctl(int option, ...)
{
	long args[USRC_PRCTL_ARGS];

	usrc_syscall_args(args, option);
	before_prctl(option);
	return usrc_next(prctl)(option, args[0], args[1], args[2], args[3]);
}

/* The releaser counts against RLIMIT_NPROC and a cgroup's pids.max, so it gives up its place. */
__interposed int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
				void *arg)
{
	int err = usrc_next(pthread_create)(thread, attr, fn, arg);

	if (err == EAGAIN && usrc_releaser_stop())
		err = usrc_next(pthread_create)(thread, attr, fn, arg);
	return err;
}

__interposed pid_t fork(void)
{
	pid_t pid = usrc_next(fork)();

	if (pid < 0 && errno == EAGAIN && usrc_releaser_stop())
		pid = usrc_next(fork)();
	return pid;
}
