// SPDX-License-Identifier: MIT
/* Functions that the MPI library calls in place of libc's and UCX's, so that a count of instructions is fair. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "share_common.h"
#include "share_mpi.h"

#define EXPORTED __attribute__((__visibility__("default")))

/* More than a slot of the queues in shared memory, which can be attachments too. */
#define LARGE_COPY (16 * KIB)

struct copies copies;

/* A rank that waits calls this in a loop. It gives the one processor to the other rank instead. */
EXPORTED unsigned int ucp_worker_progress(void *worker)
{
	static typeof(ucp_worker_progress) *real;
	unsigned int events;

	real = real ?: dlsym(RTLD_NEXT, "ucp_worker_progress");
	events = real(worker);
	if (!events)
		sched_yield();
	return events;
}

/* Of a rank's mappings, only attachments refuse this advice, which changes nothing in the others. */
static bool is_attached(const void *addr)
{
	return syscall(SYS_madvise, (uintptr_t)addr & -PAGE, PAGE, MADV_DODUMP) && errno == EINVAL;
}

/*
 * The kernel copies with "rep movsb", which the guest counts once a byte. libc's vector loops
 * would count a sixteenth of that for the same work, and so make CMA look far dearer than it is.
 */
EXPORTED void *memcpy(void *to, const void *from, size_t len)
{
	void *next = to;

	if (len < LARGE_COPY)
		return mempcpy(to, from, len) - len;
	if (copies.are_counted && (is_attached(to) || is_attached(from)))
		copies.attached_bytes += len;
	__asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(len) : : "memory");
	return to;
}

static ssize_t counted(ssize_t len)
{
	if (copies.are_counted && len > 0)
		copies.cma_bytes += len;
	return len;
}

EXPORTED ssize_t process_vm_readv(pid_t pid, const struct iovec *here, unsigned long n_here,
				  const struct iovec *there, unsigned long n_there, unsigned long flags)
{
	return counted(syscall(SYS_process_vm_readv, pid, here, n_here, there, n_there, flags));
}

EXPORTED ssize_t process_vm_writev(pid_t pid, const struct iovec *here, unsigned long n_here,
				   const struct iovec *there, unsigned long n_there, unsigned long flags)
{
	return counted(syscall(SYS_process_vm_writev, pid, here, n_here, there, n_there, flags));
}
