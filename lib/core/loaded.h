/* SPDX-License-Identifier: MIT */
#ifndef USRC_LOADED_H
#define USRC_LOADED_H

#include "core/util.h"

/*
 * Returns a number that names the program or library which is loaded at @addr, or 0 if none is.
 * It changes when dlclose() unloads that library, unless the same file is then loaded at the
 * same address; or before glibc 2.35, unless anything is mapped there. It takes no lock.
 */
__hidden uint64_t usrc_loaded_at(void *addr);

/* A preloaded library has its own _dl_find_object(), which returns this if the process's glibc has none. */
#define USRC_NO_FIND_OBJECT (-2)

#endif
