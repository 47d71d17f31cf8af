/* SPDX-License-Identifier: MIT */
/* Loads one process's report, and checks its values. Anyone may have written the file. */
#ifndef USRCACHE_TOOL_JOB_FILE_H
#define USRCACHE_TOOL_JOB_FILE_H

#include <jansson.h>

#include "core/util.h"

struct job_file {
	json_t *root;		/* the caller releases it; NULL if it was not loaded */
	char error[512];	/* why the file must be left out, once a call has returned false */
};

enum value_type {
	A_STRING,
	A_STRING_OR_NULL,
	A_BOOLEAN,
	A_BOOLEAN_OR_NULL,
	A_COUNT,
	A_COUNT_OR_NULL,
	AN_ARRAY,
	AN_OBJECT,
};

bool job_file_load(struct job_file *file, int folder, const char *name);

/* Sets the error, and returns false. */
__printf(2, 3) bool reject(struct job_file *file, const char *format, ...);

/* @value is NULL if it is missing. The error calls it @key. */
bool check_type(struct job_file *file, const char *key, const json_t *value, enum value_type type);

/* Also checks that @count can be added to @total. */
bool check_count(struct job_file *file, const char *key, const json_t *count, uint64_t total);

/* Returns NULL unless @object has a string under @key. */
static inline const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Returns 0 unless @object has a whole number under @key. */
static inline uint64_t count_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

#endif
