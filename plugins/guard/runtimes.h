/* SPDX-License-Identifier: MIT */
/*
 * Each runtime's part of the guard. An "adopt" function is given every object as it is loaded,
 * from inside dl_iterate_phdr(), and perhaps more than once. It hooks whatever of its runtime
 * is there, and returns whether the object may register memory for that runtime.
 */
#ifndef USRC_GUARD_RUNTIMES_H
#define USRC_GUARD_RUNTIMES_H

#include "entries.h"
#include "hook.h"

#define USRC_UNKNOWN_LAYOUT \
	USRC_OBSTACLE(VERSION, "this release of usrcache does not know this version of it")

bool usrc_ucx_adopt(const struct dl_phdr_info *object);
bool usrc_libfabric_adopt(const struct dl_phdr_info *object);
bool usrc_openmpi_adopt(const struct dl_phdr_info *object);

/* Hooks the object's calls that choose one of libfabric's providers. */
void usrc_providers_adopt(const struct dl_phdr_info *object);

/* Gives those the objects that they have not had. Hold none of the guard's locks. */
void usrc_adopt_new_objects(void);

/* Hooks the object's calls of libibverbs. */
void usrc_verbs_adopt(const struct dl_phdr_info *object, enum usrc_runtime runtime);

/* Before each registration. If the code at @caller is libfabric's, this hooks its caches. */
void usrc_libfabric_registering(const void *caller);

/* After it. @mr is NULL unless pages have been pinned. */
void usrc_libfabric_registered(void *mr, struct usrc_range range);

/* Makes the guard ready for a runtime, or else reports that runtime and returns false. */
static inline bool usrc_guard_prepare(enum usrc_runtime runtime)
{
	if (usrc_entries_init())
		return true;
	usrc_report_cache(runtime, NULL, USRC_OUT_OF_MEMORY);
	return false;
}

#endif
