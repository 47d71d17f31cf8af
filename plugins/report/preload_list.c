// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>

#include "preload_list.h"

#define SEPARATORS " :"

bool usrc_can_preload(const char *library)
{
	/* The loader would expand $ORIGIN, $LIB and $PLATFORM. */
	return !strpbrk(library, SEPARATORS "$");
}

static bool path_ends_with(const char *path, size_t length, const char *name)
{
	const size_t tail = strlen(name);

	return length >= tail && !memcmp(path + length - tail, name, tail) &&
	       (length == tail || path[length - tail - 1] == '/');
}

bool usrc_preload_list_remove(char *list, const char *name)
{
	const char *rest = list;
	bool found = false;
	char *end = list;

	while (*(rest += strspn(rest, SEPARATORS))) {
		const size_t length = strcspn(rest, SEPARATORS);

		if (path_ends_with(rest, length, name)) {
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

char *usrc_preload_list_join(const char *first, const char *second)
{
	char *list;

	return asprintf(&list, "%s%s%s", first, *first && *second ? ":" : "", second) < 0 ? NULL : list;
}
