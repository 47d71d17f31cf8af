/* SPDX-License-Identifier: MIT */
/* Our entries in LD_PRELOAD, for the launcher, Slurm's task prolog and the guard. */
#ifndef USRC_REPORT_PRELOAD_LIST_H
#define USRC_REPORT_PRELOAD_LIST_H

#include <stdbool.h>
#include <string.h>

/* The second is all of the first, and the cache of --cache. */
#define USRC_GUARD_LIBRARY "libusrcache-guard.so"
#define USRC_CACHE_LIBRARY "libusrcache-preload.so"

#define USRC_PRELOAD_SEPARATORS " :"

/* Whether LD_PRELOAD can hold this path, for which it has no way of quoting. */
static inline bool usrc_can_preload(const char *library)
{
	/* The loader would expand $ORIGIN, $LIB and $PLATFORM. */
	return !strpbrk(library, USRC_PRELOAD_SEPARATORS "$");
}

static inline bool usrc_path_ends_with(const char *path, size_t length, const char *name)
{
	const size_t tail = strlen(name);

	return length >= tail && !memcmp(path + length - tail, name, tail) &&
	       (length == tail || path[length - tail - 1] == '/');
}

/*
 * Removes each entry whose last components are @name, in place, and leaves colons between the
 * others. Returns whether there was one.
 */
static inline bool usrc_preload_list_remove(char *list, const char *name)
{
	const char *rest = list;
	bool found = false;
	char *end = list;

	while (*(rest += strspn(rest, USRC_PRELOAD_SEPARATORS))) {
		const size_t length = strcspn(rest, USRC_PRELOAD_SEPARATORS);

		if (usrc_path_ends_with(rest, length, name)) {
			found = true;
		} else {
			if (end != list)
				*end++ = ':';
			memmove(end, rest, length);
			end += length;
		}
		rest += length;
	}
	/* The list may be the process's own, all of which /proc/PID/environ shows. */
	memset(end, 0, rest - end);
	return found;
}

#endif
