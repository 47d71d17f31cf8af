// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "tool.h"

void *or_exit(void *memory)
{
	if (!memory) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

void *grow_array(void *array, size_t count, size_t size)
{
	/* The capacity doubles, so the array is full only when its length is a power of two. */
	if (count & (count - 1))
		return array;
	return or_exit(reallocarray(array, count ? 2 * count : 1, size));
}

char *copy_text(const char *text)
{
	return text ? or_exit(strdup(text)) : NULL;
}
