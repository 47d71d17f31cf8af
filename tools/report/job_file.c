// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "job_file.h"

/* The library writes 8 KiB at most. This leaves room for later releases, and for indenting. */
#define MAX_FILE_KIB 64

/* No process counts this high: as nanoseconds, it is over two years. */
#define MAX_PLAUSIBLE_COUNT (1ULL << 56)

/* Opening a FIFO, or a file on which its owner holds a lease, would otherwise wait. */
#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

#define TYPE(name) (1U << JSON_##name)

bool reject_as(struct job_file *file, enum fault fault, const char *format, ...)
{
	va_list args;

	file->fault = fault;
	va_start(args, format);
	vsnprintf(file->error, sizeof(file->error), format, args);
	va_end(args);
	return false;
}

static bool cannot_open(struct job_file *file)
{
	return reject_unread(file, "it cannot be opened: %s", strerror(errno));
}

static bool check_regular(struct job_file *file)
{
	return S_ISREG(file->status.st_mode) || reject_unread(file, "it is not a regular file");
}

static bool parse(struct job_file *file, int fd)
{
	static char text[MAX_FILE_KIB * 1024];
	json_error_t error;
	ssize_t length;

	/* The name may have been given to another file since the search examined it. */
	if (fstat(fd, &file->status))
		return cannot_open(file);
	if (!check_regular(file))
		return false;
	if (!file->status.st_size)
		return reject_as(file, EMPTY,
				 "it is empty: its process was killed or is still writing it, or the disk was full");
	if (file->status.st_size > (off_t)sizeof(text))
		return reject(file, "it has more than %d KiB, so it is not a process's report", MAX_FILE_KIB);
	/* A running process may have made its report longer since, so ask for all that fits. */
	length = read(fd, text, sizeof(text));
	if (length < 0)
		return reject_unread(file, "it cannot be read: %s", strerror(errno));
	file->root = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
	return file->root || reject(file, "it is cut short, or is not JSON in plain UTF-8: line %d: %s",
				    error.line, error.text);
}

static bool load(struct job_file *file, int folder, const char *name, int flags)
{
	int fd;
	bool loaded;

	if (!check_regular(file))
		return false;
	fd = openat(folder, name, OPEN_FLAGS | flags);
	if (fd < 0)
		return cannot_open(file);
	loaded = parse(file, fd);
	close(fd);
	return loaded;
}

bool may_follow(const struct stat *link, const struct stat *target)
{
	return !link->st_uid || link->st_uid == geteuid() || link->st_uid == target->st_uid;
}

/* O_PATH holds the target without opening it, which for a device could have effects. */
static bool load_through_link(struct job_file *file, int folder, const char *name)
{
	const int target = openat(folder, name, O_PATH | O_CLOEXEC);
	const struct stat link = file->status;
	char path[32];
	bool loaded;

	if (target < 0)
		return cannot_open(file);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", target);
	if (fstat(target, &file->status))
		loaded = cannot_open(file);
	else if (!may_follow(&link, &file->status))
		loaded = reject_unread(file, UNTRUSTED_LINK);
	else
		loaded = load(file, AT_FDCWD, path, 0);
	close(target);
	return loaded;
}

bool job_file_load(struct job_file *file, int folder, const char *name, bool follows_links)
{
	if (!S_ISLNK(file->status.st_mode))
		return load(file, folder, name, O_NOFOLLOW);
	if (follows_links)
		return load_through_link(file, folder, name);
	return reject_unread(file, "it is a symbolic link, which a summary does not follow");
}

bool check_type(struct job_file *file, const char *key, const json_t *value, enum value_type type)
{
	static const struct {
		unsigned int allowed;
		const char *words;
	} types[] = {
		[A_STRING] = { TYPE(STRING), "a string" },
		[A_STRING_OR_NULL] = { TYPE(STRING) | TYPE(NULL), "a string or null" },
		[A_BOOLEAN] = { TYPE(TRUE) | TYPE(FALSE), "true or false" },
		[A_BOOLEAN_OR_NULL] = { TYPE(TRUE) | TYPE(FALSE) | TYPE(NULL), "true, false or null" },
		[A_COUNT] = { TYPE(INTEGER), "a whole number from 0 up" },
		[A_COUNT_OR_NULL] = { TYPE(INTEGER) | TYPE(NULL), "a whole number from 0 up, or null" },
		[AN_ARRAY] = { TYPE(ARRAY), "an array" },
		[AN_OBJECT] = { TYPE(OBJECT), "an object" },
	};

	if (value && types[type].allowed & 1U << json_typeof(value) && json_integer_value(value) >= 0)
		return true;
	return reject(file, "'%.64s' is missing, or is not %s", key, types[type].words);
}

/*
 * One job's totals are exact, and stay below 2^63. Among several users the limit cannot depend on
 * the total, or one user's huge counts would have the other users' files left out.
 */
bool check_count(struct job_file *file, const char *key, const json_t *count, uint64_t total)
{
	const uint64_t limit = file->is_among_users ? MAX_PLAUSIBLE_COUNT : INT64_MAX - total;

	if (!check_type(file, key, count, A_COUNT))
		return false;
	if ((uint64_t)json_integer_value(count) > limit)
		return reject(file, "'%.64s' is too large to add", key);
	return true;
}
