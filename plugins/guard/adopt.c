// SPDX-License-Identifier: MIT
/*
 * Looks at each library as it is loaded, before any of its code has run.
 *
 * The start-up code in every library calls __gmon_start__() if anything defines it, for the
 * sake of gprof. That call comes after the relocation of all that one dlopen() has brought in,
 * and before their constructors. Wrapping dlopen() instead would change where it searches,
 * since that depends on its caller.
 *
 * A program that was built with -pg has that function itself, so we do not hear of its loads.
 * We also look whenever a runtime that we have hooked makes a cache, which is in time for its
 * transports.
 */
#include <dlfcn.h>
#include <errno.h>

#include "report/process.h"
#include "runtimes.h"

#define PROFILED \
	USRC_OBSTACLE(LINKING, "the program was built with -pg, which hides the components that it loads")

/* The lock that dl_iterate_phdr() holds guards this. */
static unsigned long long loads_seen;

static void adopt(const struct dl_phdr_info *object)
{
	usrc_providers_adopt(object);
	if (usrc_libfabric_adopt(object))
		usrc_verbs_adopt(object, USRC_LIBFABRIC);
	if (usrc_ucx_adopt(object))
		usrc_verbs_adopt(object, USRC_UCX);
	if (usrc_openmpi_adopt(object))
		usrc_verbs_adopt(object, USRC_OPEN_MPI);
}

static int count_object(struct dl_phdr_info *object, size_t size, void *count)
{
	(void)object;
	(void)size;
	++*(size_t *)count;
	return 0;
}

static int adopt_unless_old(struct dl_phdr_info *object, size_t size, void *arg)
{
	size_t *old = arg;

	(void)size;
	if (*old)
		--*old;
	else
		adopt(object);
	return 0;
}

/*
 * Adopts the new objects if there have been just *@loads loads, all of which have been relocated.
 * Otherwise it updates that count, and returns -1.
 */
static int adopt_new_objects(struct dl_phdr_info *first, size_t size, void *arg)
{
	unsigned long long *loads = arg;
	size_t count = 0, old;

	(void)size;
	if (first->dlpi_adds == loads_seen)
		return 1;
	if (first->dlpi_adds != *loads) {
		*loads = first->dlpi_adds;
		return -1;
	}
	dl_iterate_phdr(count_object, &count);
	usrc_first_objects = usrc_first_objects ?: count;
	/* New objects are at the end of the list. Some may have been unloaded already. */
	old = count - min_size(count, *loads - loads_seen);
	loads_seen = *loads;
	dl_iterate_phdr(adopt_unless_old, &old);
	return 1;
}

void usrc_adopt_new_objects(void)
{
	unsigned long long loads = 0;
	int saved_errno = errno;
	Dl_info unused;

	/* An object is listed before it is relocated. dladdr() waits for another thread's dlopen(). */
	while (usrc_is_guarding() && dl_iterate_phdr(adopt_new_objects, &loads) < 0)
		dladdr(NULL, &unused);
	errno = saved_errno;
}

__attribute__((__visibility__("default"))) void __gmon_start__(void);

void __gmon_start__(void)
{
	usrc_adopt_new_objects();
}

static int check_for_gprof(struct dl_phdr_info *program, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	/* Where Open MPI's components are libraries of their own, it loads the other runtimes too. */
	if (usrc_object_symbol(program, "__gmon_start__") && usrc_find_symbol("opal_leave_pinned") &&
	    !usrc_find_symbol("mca_rcache_grdma_component"))
		usrc_report_cache(USRC_OPEN_MPI, NULL, PROFILED);
	return 1;
}

static __attribute__((__constructor__)) void start_guarding(void)
{
	usrc_adopt_new_objects();
	if (usrc_is_guarding())
		dl_iterate_phdr(check_for_gprof, NULL);
}
