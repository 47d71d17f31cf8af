// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/loaded.h"
#include "core/pages.h"

#ifdef DLFO_STRUCT_HAS_EH_DBASE

/* glibc has this call from 2.35. It takes no lock, so it can leave none held in a forked child. */
uint64_t usrc_loaded_at(void *addr)
{
	struct dl_find_object found;
	uint64_t hash;

	if (_dl_find_object(addr, &found))
		return 0;
	hash = found.dlfo_link_map->l_addr;
	for (const char *name = found.dlfo_link_map->l_name; *name; name++)
		hash = (hash + (unsigned char)*name) * GOLDEN_RATIO;
	return hash | 1;
}

#else

/*
 * The older calls take a lock that fork() does not reset, so another thread's child could hang on
 * it. Without them we can tell only whether anything at all is mapped there.
 */
uint64_t usrc_loaded_at(void *addr)
{
	int saved_errno = errno;
	bool is_mapped;

	is_mapped = !syscall(SYS_msync, (uintptr_t)addr & -usrc_page_size(), 1UL, MS_ASYNC) || errno != ENOMEM;
	errno = saved_errno;
	return is_mapped;
}

#endif
