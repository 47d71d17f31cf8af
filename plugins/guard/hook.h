/* SPDX-License-Identifier: MIT */
/*
 * Standing between one library and the functions that it calls in another.
 *
 * The guard exports none of a runtime's symbols. It changes the calling library's own slots,
 * so it makes no difference whether that was loaded with RTLD_LOCAL or RTLD_DEEPBIND, and a
 * library that it does not know is left exactly as it was.
 *
 * Call these from inside dl_iterate_phdr(), whose lock keeps the objects loaded.
 */
#ifndef USRC_GUARD_HOOK_H
#define USRC_GUARD_HOOK_H

#include "elf/object.h"
#include "report/summary.h"

/* A function that we stand in for. */
struct usrc_hook {
	const char *name;
	void *ours;
	const char *library;	/* a symbol that every copy of its library has, and no wrapper */

	/* Set before any call reaches @ours. */
	void *next;		/* what the caller would have called, which may be a wrapper */
	void *beyond_us;	/* the same, passing over the wrappers of "usrcache run --cache" */
};

/* Calls what a hook stands in for, which has the type of the function @like. */
#define call_next(hook, like, ...) (((__typeof__(&like))(hook).next)(__VA_ARGS__))

/* The objects that the program started with come first, and are never unloaded. */
extern size_t usrc_first_objects;

/*
 * Sends the object's calls of these functions, if it has any, to ours. Returns NULL, or why
 * that cannot be done.
 */
const struct usrc_obstacle *usrc_hook(const struct dl_phdr_info *object, struct usrc_hook *hooks,
				      size_t count);

/* Returns a symbol's address, or NULL unless exactly one of the loaded objects has it. */
void *usrc_find_symbol(const char *name);

/* As usrc_object_room(), for whichever object has the address. This takes the lock itself. */
size_t usrc_find_room(const void *addr, unsigned int flags);

#endif
