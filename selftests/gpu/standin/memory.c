// SPDX-License-Identifier: GPL-2.0-only
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/util.h"
#include "memory.h"

#define SPACE (1UL << 30)
#define SMALL (64UL << 10)
#define SMALL_ALIGNMENT 512

struct standin standin;
char *slab;
bool shut_down;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct region regions[64];
static uint64_t last_id;
static int slab_fd = -1;

static void must(bool condition)
{
	if (!condition)
		abort();
}

static void map_nothing(char *base, size_t len, int protection)
{
	must(mmap(base, len, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == base);
}

static void map_file(char *base, size_t len, int fd, off_t offset)
{
	must(mmap(base, len, standin.peer_memory ? PROT_READ | PROT_WRITE : PROT_NONE,
		  MAP_SHARED | MAP_FIXED, fd, offset) == base);
}

static void stop(void)
{
	shut_down = true;
}

void start(void)
{
	if (standin.initialized)
		return;
	slab = mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	must(slab != MAP_FAILED);
	slab += GRANULE - (uintptr_t)slab % GRANULE;
	slab_fd = new_pages(GRANULE);
	map_file(slab, GRANULE, slab_fd, 0);
	must(!atexit(stop));
	standin.initialized = true;
}

int begin_call(const char *name)
{
	pthread_mutex_lock(&lock);
	if (++standin.calls == standin.fail_at ||
	    (standin.fail_call && !strcmp(standin.fail_call, name)))
		return standin.error;
	return 0;
}

void end_call(int *unused)
{
	pthread_mutex_unlock(&lock);
}

/* Not close-on-exec, so that the tests see whether the provider makes it so. */
int new_pages(size_t len)
{
	int fd = memfd_create("gpu", 0);

	must(fd >= 0 && !ftruncate(fd, len));
	return fd;
}

struct region *add_region(enum kind kind, char *base, size_t len)
{
	for (struct region *region = regions; region < regions + ARRAY_SIZE(regions); region++) {
		if (region->kind != UNUSED)
			continue;
		*region = (struct region) { kind, base, len, ++last_id, .fd = -1 };
		return region;
	}
	abort();
}

bool is_free(const char *base, size_t len)
{
	for (struct region *region = regions; region < regions + ARRAY_SIZE(regions); region++)
		if (region->kind != UNUSED && base < region->base + region->len &&
		    region->base < base + len)
			return false;
	return true;
}

struct region *allocate(enum kind kind, size_t len, bool may_use_slab)
{
	bool small = may_use_slab && len < SMALL;
	char *base = small ? slab : slab + GRANULE;
	struct region *region;

	while (!is_free(base, len))
		base += small ? SMALL_ALIGNMENT : GRANULE;
	must(base + len <= slab + (small ? GRANULE : SPACE - GRANULE));
	region = add_region(kind, base, len);

	if (small) {
		region->in_slab = true;
		region->fd = slab_fd;
		region->offset = base - slab;
	} else if (kind == DEVICE) {
		region->offset = standin.pages_before;
		map_pages(region, new_pages(region->offset + (len + SMALL - 1) / SMALL * SMALL));
	} else if (kind == MANAGED || kind == PINNED) {
		map_nothing(base, len, PROT_READ | PROT_WRITE);
	}
	return region;
}

/* The region takes over the descriptor. */
void map_pages(struct region *region, int fd)
{
	must(fd >= 0);
	region->fd = fd;
	map_file(region->base, region->len, fd, region->offset);
}

void unmap_pages(struct region *region)
{
	if (!region->in_slab) {
		/* This fails if the provider's caller has closed a descriptor that is ours. */
		must(region->fd < 0 || !close(region->fd));
		map_nothing(region->base, region->len, PROT_NONE);
	}
	region->fd = -1;
}

void release(struct region *region)
{
	must(region);
	unmap_pages(region);
	region->kind = UNUSED;
}

static struct region *find_kind(const void *addr, bool reservation)
{
	for (struct region *region = regions; region < regions + ARRAY_SIZE(regions); region++)
		if (region->kind != UNUSED && (region->kind == RESERVATION) == reservation &&
		    (uintptr_t)addr - (uintptr_t)region->base < region->len)
			return region;
	return NULL;
}

struct region *find(const void *addr)
{
	return find_kind(addr, false);
}

struct region *find_reservation(const void *addr)
{
	return find_kind(addr, true);
}

/* One side must be host memory. The other may span regions. */
void copy(char *to, const char *from, size_t len)
{
	while (len) {
		struct region *target = find(to), *source = find(from);
		ssize_t done = len;

		if (target && target->fd >= 0)
			done = pwrite(target->fd, from, min_size(len, target->base + target->len - to),
				      target->offset + (to - target->base));
		else if (source && source->fd >= 0)
			done = pread(source->fd, to, min_size(len, source->base + source->len - from),
				     source->offset + (from - source->base));
		else
			memcpy(to, from, len);
		must(done > 0);
		to += done;
		from += done;
		len -= done;
	}
}
