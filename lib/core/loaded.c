// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/loaded.h"
#include "core/pages.h"

/*
 * Before _dl_find_object(), glibc's calls take a lock that fork() does not reset, so another thread's
 * child could hang on it. Without them we can tell only whether anything at all is mapped there.
 */
static bool is_mapped(void *addr)
{
	int saved_errno = errno;
	bool answer;

	answer = !syscall(SYS_msync, (uintptr_t)addr & -usrc_page_size(), 1UL, MS_ASYNC) || errno != ENOMEM;
	errno = saved_errno;
	return answer;
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE

/* glibc has this call from 2.35. It takes no lock, so it can leave none held in a forked child. */
uint64_t usrc_loaded_at(void *addr)
{
	struct dl_find_object found;
	const int err = _dl_find_object(addr, &found);
	uint64_t hash;

	if (err)
		return err == USRC_NO_FIND_OBJECT && is_mapped(addr);
	hash = found.dlfo_link_map->l_addr;
	for (const char *name = found.dlfo_link_map->l_name; *name; name++)
		hash = (hash + (unsigned char)*name) * GOLDEN_RATIO;
	return hash | 1;
}

#else

uint64_t usrc_loaded_at(void *addr)
{
	return is_mapped(addr);
}

#endif
