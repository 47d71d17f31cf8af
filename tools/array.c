// SPDX-License-Identifier: MIT
/* A report that lacks rows would mislead, so running out of memory ends the command. */
#include <stdlib.h>

#include "tool.h"

void *resize_array(void *array, size_t count, size_t size)
{
	array = reallocarray(array, count ?: 1, size);
	if (!array) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	return array;
}
