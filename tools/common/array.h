/* SPDX-License-Identifier: MIT */
/*
 * Growable arrays, and copies of the text in them. Running out of memory exits, since a report
 * that lacks rows would mislead.
 */
#ifndef USRCACHE_TOOL_ARRAY_H
#define USRCACHE_TOOL_ARRAY_H

#include <stddef.h>

/* Returns @memory, which an allocation gave, or exits if that is NULL. */
void *or_exit(void *memory) __attribute__((__returns_nonnull__));

/* Makes room for one more element. The array must be NULL, or come from this function. */
void *grow_array(void *array, size_t count, size_t size);

/* Like strdup(), but it gives NULL for NULL. */
char *copy_text(const char *text);

#define APPEND(array, count, value) ({					\
	__typeof__(&(array)) array_ = &(array);				\
	size_t index_ = (count)++;					\
									\
	*array_ = grow_array(*array_, index_, sizeof(**array_));	\
	(*array_)[index_] = (value);					\
})

#endif
