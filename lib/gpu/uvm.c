// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>

#include "elf/object.h"
#include "gpu/uvm.h"
#include "watch/fork.h"

/* The requests that end a mapping, from uvm_ioctl.h in NVIDIA's open kernel modules. */
enum {
	UVM_UNREGISTER_GPU_VASPACE = 26,	/* all of one GPU's, as when CUDA is reset */
	UVM_FREE = 34,				/* its struct begins with the start */
	UVM_UNMAP_EXTERNAL = 66,		/* its struct begins with the start and the length */
};

/* Each copy of libusrcache in the process has its own function. */
#define MAX_LISTENERS 8

struct mapping {
	uintptr_t start, end;
};

/*
 * From release 590 on, UVM_FREE has no length, so we remember the mappings. This is a tree for
 * tsearch(), in which no two overlap. It lies here, where a leak checker looks for pointers.
 */
static void *mappings;

/* A forked child finds this zero. It cannot use CUDA, and may have a tree that was being changed. */
static struct {
	pthread_mutex_t lock;	/* for the tree; never held across a call of CUDA or a cache */
	bool owns_mappings;
} *process;

/* Atomic. They are filled in order, and never change. */
static usrcache_on_free_t listeners[MAX_LISTENERS];

static bool stays_loaded;	/* atomic */
static pthread_once_t hook_once = PTHREAD_ONCE_INIT;
static int (*next_ioctl)(int fd, unsigned long request, ...);
static bool is_hooked;

/* Mappings that overlap are equal. */
static int compare(const void *first, const void *second)
{
	const struct mapping *a = first, *b = second;

	return (a->start >= b->end) - (b->start >= a->end);
}

/* Forgets the mappings that overlap @range, and widens it to cover them. It needs the lock. */
static void take_overlapping(struct mapping *range)
{
	struct mapping **node;

	while ((node = tfind(range, &mappings, compare))) {
		struct mapping *old = *node;

		range->start = min_size(range->start, old->start);
		range->end = max_size(range->end, old->end);
		tdelete(old, &mappings, compare);
		free(old);
	}
}

/* It needs the lock. Returns false if there is no memory. */
static bool remember(struct mapping range)
{
	struct mapping **node = tfind(&range, &mappings, compare), *added;

	if (node && (*node)->start <= range.start && (*node)->end >= range.end)
		return true;
	added = malloc(sizeof(*added));
	if (!added)
		return false;
	take_overlapping(&range);
	*added = range;
	if (tsearch(added, &mappings, compare))
		return true;
	free(added);
	return false;
}

static void tell_listeners(uintptr_t start, size_t len)
{
	struct mapping range = { start, start + len };
	int saved_errno = errno;

	/* The driver refuses a range that is empty or wraps. */
	if (range.end <= range.start)
		return;
	pthread_mutex_lock(&process->lock);
	if (process->owns_mappings)
		take_overlapping(&range);
	pthread_mutex_unlock(&process->lock);
	for (size_t i = 0; i < MAX_LISTENERS && load_acquire(&listeners[i]); i++)
		READ_ONCE(listeners[i])((void *)range.start, range.end - range.start);
	errno = saved_errno;
}

/*
 * Our caller may hold the locks that CUDA's other calls need, so nothing here can ask CUDA anything.
 * The listeners go first, because nvidia-peermem would otherwise have to revoke their registrations.
 */
static int hooked_ioctl(int fd, unsigned long request, ...)
{
	uint64_t *params;
	va_list args;

	va_start(args, request);
	params = va_arg(args, uint64_t *);
	va_end(args);

	/* Only nvidia-uvm has requests with no type and no size in their numbers. */
	if (request == UVM_FREE && params)
		tell_listeners(params[0], 1);
	else if (request == UVM_UNMAP_EXTERNAL && params)
		tell_listeners(params[0], params[1]);
	else if (request == UVM_UNREGISTER_GPU_VASPACE)
		tell_listeners(0, SIZE_MAX);
	return load_acquire(&next_ioctl)(fd, request, params);
}

/* The loader's lock is held, so another copy of this library cannot change the slot meanwhile. */
static int hook_if_libcuda(struct dl_phdr_info *object, size_t size, void *unused)
{
	void *const *slot;

	(void)size;
	(void)unused;
	slot = usrc_object_is_named(object, "libcuda.so") ? usrc_object_slot(object, "ioctl") : NULL;
	/* A slot that has not been bound leads into the dynamic linker, which would overwrite ours. */
	if (!slot || usrc_object_room(object, READ_ONCE(*slot), PF_X))
		return 0;
	store_release(&next_ioctl, READ_ONCE(*slot));
	is_hooked = usrc_object_rebind(object, "ioctl", hooked_ioctl);
	return 1;
}

static void hook(void)
{
	dl_iterate_phdr(hook_if_libcuda, NULL);
}

void usrc_uvm_init(void)
{
	struct link_map *self;
	Dl_info info;

	if (!READ_ONCE(stays_loaded) && dladdr1(hooked_ioctl, &info, (void **)&self, RTLD_DL_LINKMAP) &&
	    dlopen(self->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		WRITE_ONCE(stays_loaded, true);
}

/* Tells whether this object has the code, and can never be unloaded. */
static int has_for_good(struct dl_phdr_info *object, size_t size, void *code)
{
	(void)size;
	return usrc_object_room(object, code, PF_X) &&
	       (usrc_object_is_permanent(object) || usrc_object_room(object, hooked_ioctl, PF_X));
}

/* Returns false if there are too many, or if a later free might find the function unloaded. */
static bool add_listener(usrcache_on_free_t on_free)
{
	for (size_t i = 0; i < MAX_LISTENERS; i++) {
		usrcache_on_free_t found = load_acquire(&listeners[i]);

		if (!found && !dl_iterate_phdr(has_for_good, on_free))
			return false;
		if (!found && __atomic_compare_exchange_n(&listeners[i], &found, on_free, false,
							  __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
			return true;
		if (found == on_free)
			return true;
	}
	return false;
}

bool usrc_uvm_listen(uintptr_t start, uintptr_t end, usrcache_on_free_t on_free)
{
	bool listening;

	if (!READ_ONCE(stays_loaded) || !usrc_fork_singleton((void **)&process, sizeof(*process)))
		return false;
	pthread_once(&hook_once, hook);
	if (!is_hooked || !add_listener(on_free))
		return false;
	pthread_mutex_lock(&process->lock);
	process->owns_mappings = true;
	listening = remember((struct mapping) { start, end });
	pthread_mutex_unlock(&process->lock);
	return listening;
}
