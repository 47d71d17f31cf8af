/* SPDX-License-Identifier: MIT */
/*
 * Reading and changing an ELF object that the dynamic linker has loaded.
 *
 * These read the object's own tables. dlopen() and dlsym() will not do: we run between a
 * library's relocation and its constructors, which dlopen() would start out of order, and
 * dlsym() does not see a library that was loaded with RTLD_LOCAL.
 */
#ifndef USRC_ELF_OBJECT_H
#define USRC_ELF_OBJECT_H

#include <link.h>

#include "core/util.h"

/* Tells whether the object's file name, without its folder, begins with @prefix. */
bool usrc_object_is_named(const struct dl_phdr_info *object, const char *prefix);

/* Tells whether it was linked to a library whose name begins with @prefix. */
bool usrc_object_needs(const struct dl_phdr_info *object, const char *prefix);

/* Tells whether it is the program itself, or a library that was linked with -z nodelete. */
bool usrc_object_is_permanent(const struct dl_phdr_info *object);

/* Returns the address of the default version of a symbol that it exports, or NULL. */
void *usrc_object_symbol(const struct dl_phdr_info *object, const char *name);

/* Returns the first slot through which it calls the function @name, or NULL if it has none. */
void *const *usrc_object_slot(const struct dl_phdr_info *object, const char *name);

/*
 * Makes its own calls of the function @name go to @target, whatever the dynamic linker
 * chose. Returns false if it has such calls and they cannot be changed.
 */
bool usrc_object_rebind(const struct dl_phdr_info *object, const char *name, void *target);

/*
 * If @addr is in one of its segments that have all of @flags (PF_X, PF_W), returns how many
 * bytes of that segment lie from there on. Otherwise returns 0.
 */
size_t usrc_object_room(const struct dl_phdr_info *object, const void *addr, unsigned int flags);

/* Tells whether a string constant is among its read-only data. This reads all of that. */
bool usrc_object_has_string(const struct dl_phdr_info *object, const char *string);

#endif
