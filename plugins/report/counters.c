// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "core/pages.h"
#include "core/thread.h"
#include "counters.h"

_Static_assert(USRC_THREAD_NUMBERS <= USRC_COUNTER_THREADS, "each thread number has a counter");

/* The descriptor stays open and is never used again, so the program may close it. */
static struct usrc_counters *map_memfd(void)
{
	const size_t size = sizeof(struct usrc_counters);
	struct rlimit file_size;
	void *map = MAP_FAILED;
	int fd;

	/* Growing a file beyond this limit raises SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < size)
		return NULL;
	fd = memfd_create(USRC_COUNTERS_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return NULL;
	/* Sealed, so that nobody can shrink it under our mapping. */
	if (!ftruncate(fd, size) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		map = (void *)unhooked(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
	if (map == MAP_FAILED) {
		syscall(SYS_close, fd);
		return NULL;
	}
	(void)unhooked(madvise, map, size, MADV_DONTFORK);
	return map;
}

void usrc_count_device(uint64_t *device, const struct usrcache_stats *stats)
{
	usrc_count(&device[USRC_DEVICE_HITS], stats->device_hits);
	usrc_count(&device[USRC_DEVICE_MISSES], stats->device_misses);
	usrc_count(&device[USRC_DEVICE_REGISTRATIONS], stats->device_registrations);
	usrc_count(&device[USRC_DEVICE_INVALIDATIONS], stats->device_invalidations);
	usrc_count(&device[USRC_DEVICE_EVICTIONS], stats->device_evictions);
}

struct usrc_counters *usrc_counters_create(const char job[USRC_JOB_SIZE])
{
	/* Without the memfd, the report at exit still has them. */
	struct usrc_counters *counters = map_memfd() ?:
					 usrc_pages_alloc(sizeof(*counters), USRC_FORK_UNMAPPED);

	if (counters) {
		counters->pid = getpid();
		memcpy(counters->job, job, USRC_JOB_SIZE);
		store_release(&counters->magic, USRC_COUNTERS_MAGIC);
	}
	return counters;
}
