/* SPDX-License-Identifier: MIT */
/* Loads one process's report, and checks its values. Anyone may have written the file. */
#ifndef USRCACHE_TOOL_JOB_FILE_H
#define USRCACHE_TOOL_JOB_FILE_H

#include <jansson.h>
#include <sys/stat.h>

#include "tally.h"

#define NO_OWNER ((uid_t)-1)

#define UNTRUSTED_LINK "another user's symbolic link leads to what that user does not own: name the target itself"

/* Why a file is left out. */
enum fault {
	DAMAGED,
	EMPTY,
	UNREAD,		/* it is not a regular file, or could not be opened or read */
	N_FAULTS,
};

struct job_file {
	/* The search sets these. */
	const char *path;
	uint64_t folder;	/* a number that no other folder of the search has */
	struct stat status;	/* st_uid is NO_OWNER if there was nothing to examine */
	json_t *root;		/* NULL if it was not loaded */

	/* Whoever sums the file sets these. */
	struct allowances *allowances;
	bool is_among_users;	/* the sum has other users' files too */

	/* Why the file must be left out, once a call has returned false. */
	enum fault fault;
	char error[512];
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

/* @file has the status of the entry @name, which is that of the link if the entry is one. */
bool job_file_load(struct job_file *file, int folder, const char *name, bool follows_links);

/* A link is trusted if it is root's or the caller's, or if its owner also owns its target. */
bool may_follow(const struct stat *link, const struct stat *target);

/* These set the error, and return false. */
__printf(3, 4) bool reject_as(struct job_file *file, enum fault fault, const char *format, ...);
#define reject(file, ...) reject_as(file, DAMAGED, __VA_ARGS__)
#define reject_unread(file, ...) reject_as(file, UNREAD, __VA_ARGS__)

/* @value is NULL if it is missing. The error calls it @key. */
bool check_type(struct job_file *file, const char *key, const json_t *value, enum value_type type);

/* Also checks that @count can be added to @total. */
bool check_count(struct job_file *file, const char *key, const json_t *count, uint64_t total);

static inline struct tally_key inode_key(const struct stat *status)
{
	return (struct tally_key){ .numbers = { status->st_dev, status->st_ino } };
}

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
