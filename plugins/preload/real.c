// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <link.h>

#include "elf/object.h"
#include "real.h"

struct usrc_verbs_calls usrc_verbs;
bool usrc_real_is_isolated;

static struct usrc_real_calls real;
static bool found;

/* A Python wheel has a copy under a name such as libibverbs-1a2b3c.so.1. */
static bool is_libibverbs(const struct dl_phdr_info *object)
{
	return usrc_object_is_named(object, "libibverbs");
}

static int match_libibverbs(struct dl_phdr_info *object, size_t size, void *name)
{
	(void)size;
	if (is_libibverbs(object))
		*(const char **)name = object->dlpi_name;
	return is_libibverbs(object);
}

/*
 * RTLD_NEXT does not see a library that was loaded with RTLD_LOCAL, as UCX and Open MPI
 * load their parts. The handle is never closed, so what we find there stays loaded.
 */
static void *open_loaded_library(void)
{
	const char *name = NULL;

	dl_iterate_phdr(match_libibverbs, &name);
	return name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/*
 * Another preloaded library may stand between us and libibverbs, so it is asked first. If
 * there is none, glibc before 2.36 gives libibverbs' oldest version, which has other structs.
 */
static void *look_up(void *library, const char *name, const char *version)
{
	void *next = dlsym(RTLD_NEXT, name);

	if (library && (!next || next == dlvsym(library, name, "IBVERBS_1.0")))
		return dlvsym(library, name, version);
	return next;
}

/* Before rdma-core 35 we cannot ask, and must assume that ibv_fork_init() is in force. */
static enum ibv_fork_status assume_fork_init(void)
{
	return IBV_FORK_ENABLED;
}

#define LOOK_UP(calls, name, version) \
	WRITE_ONCE((calls).name, (__typeof__((calls).name))look_up(library, "ibv_" #name, version))

/*
 * Threads may do this at once, and store the same values. A lock could deadlock with the
 * dynamic linker's, which a thread holds while a library's constructor registers memory.
 */
static __noinline bool find_calls(void)
{
	void *library = open_loaded_library();
	struct usrc_verbs_calls shared;

	LOOK_UP(real, reg_mr, "IBVERBS_1.1");
	LOOK_UP(real, rereg_mr, "IBVERBS_1.1");
	LOOK_UP(real, dereg_mr, "IBVERBS_1.1");
	LOOK_UP(real, alloc_pd, "IBVERBS_1.1");
	LOOK_UP(real, dealloc_pd, "IBVERBS_1.1");
	LOOK_UP(real, close_device, "IBVERBS_1.1");
	LOOK_UP(real, query_device, "IBVERBS_1.1");
	LOOK_UP(real, reg_mr_iova, "IBVERBS_1.7");
	LOOK_UP(real, reg_mr_iova2, "IBVERBS_1.8");
	LOOK_UP(real, unimport_mr, "IBVERBS_1.10");
	LOOK_UP(real, unimport_pd, "IBVERBS_1.10");
	LOOK_UP(usrc_verbs, dereg_mr, "IBVERBS_1.1");
	LOOK_UP(usrc_verbs, dofork_range, "IBVERBS_1.1");
	LOOK_UP(shared, is_fork_initialized, "IBVERBS_1.13");
	WRITE_ONCE(usrc_verbs.is_fork_initialized, shared.is_fork_initialized ?: assume_fork_init);
	/* What we did not find is no error of the program's. */
	dlerror();

	if (!READ_ONCE(real.reg_mr))
		return false;
	store_release(&found, true);
	return true;
}

const struct usrc_real_calls *usrc_real(void)
{
	return likely(load_acquire(&found)) || find_calls() ? &real : NULL;
}

/* dl_iterate_phdr() holds a lock over this, so two threads never change a page at once. */
static int isolate(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	return is_libibverbs(object) &&
	       !(usrc_object_rebind(object, "ibv_reg_mr", real.reg_mr) &&
		 usrc_object_rebind(object, "ibv_reg_mr_iova2", real.reg_mr_iova2));
}

void usrc_real_isolate(void)
{
	if (!load_acquire(&usrc_real_is_isolated) && usrc_real() && !dl_iterate_phdr(isolate, NULL))
		store_release(&usrc_real_is_isolated, true);
}
