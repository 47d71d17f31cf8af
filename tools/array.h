/* SPDX-License-Identifier: MIT */
/* Arrays that grow. A report that lacks rows would mislead, so lack of memory ends the command. */
#ifndef USRCACHE_TOOL_ARRAY_H
#define USRCACHE_TOOL_ARRAY_H

#include <stddef.h>

/* Makes room for one more in an array, at first NULL, that only this call has sized. */
void *grow_array(void *array, size_t count, size_t size);

#define APPEND(array, count, value) ({					\
	__typeof__(&(array)) array_ = &(array);				\
	size_t index_ = (count)++;					\
									\
	*array_ = grow_array(*array_, index_, sizeof(**array_));	\
	(*array_)[index_] = (value);					\
})

#endif
