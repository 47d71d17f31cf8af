// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <link.h>

#include "core/loaded.h"

static uint64_t number_for(const char *name, uintptr_t base)
{
	uint64_t hash = base;

	while (*name)
		hash = (hash + (unsigned char)*name++) * GOLDEN_RATIO;
	return hash | 1;
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE

/* glibc has this call from 2.35. It takes no lock, so it can leave none held in a forked child. */
uint64_t usrc_loaded_at(void *addr)
{
	struct dl_find_object found;

	if (_dl_find_object(addr, &found))
		return 0;
	return number_for(found.dlfo_link_map->l_name, found.dlfo_link_map->l_addr);
}

#else

struct search {
	uintptr_t addr;
	uint64_t number;
};

static int try_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;

	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		uintptr_t offset = search->addr - object->dlpi_addr - object->dlpi_phdr[i].p_vaddr;

		if (object->dlpi_phdr[i].p_type == PT_LOAD && offset < object->dlpi_phdr[i].p_memsz)
			search->number = number_for(object->dlpi_name, object->dlpi_addr);
	}
	return search->number != 0;
}

uint64_t usrc_loaded_at(void *addr)
{
	struct search search = { .addr = (uintptr_t)addr };

	dl_iterate_phdr(try_object, &search);
	return search.number;
}

#endif
