// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job_file.h"

/* The library writes 8 KiB at most. This leaves room for later releases, and for indenting. */
#define MAX_FILE_KIB 64

#define TYPE(name) (1U << JSON_##name)

bool reject(struct job_file *file, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(file->error, sizeof(file->error), format, args);
	va_end(args);
	return false;
}

static bool parse(struct job_file *file, FILE *stream)
{
	json_error_t error;
	struct stat status;

	if (fstat(fileno(stream), &status) || !S_ISREG(status.st_mode))
		return reject(file, "it is not a regular file");
	if (!status.st_size)
		return reject(file, "it is empty: its process was killed or is still writing it, or the disk was full");
	if (status.st_size > MAX_FILE_KIB * 1024)
		return reject(file, "it has more than %d KiB, so it is not a process's report", MAX_FILE_KIB);
	file->root = json_loadf(stream, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
	if (file->root)
		return true;
	if (ferror(stream))
		return reject(file, "it cannot be read: %s", strerror(errno));
	return reject(file, "it is cut short, or is not JSON in plain UTF-8: line %d: %s", error.line,
		      error.text);
}

bool job_file_load(struct job_file *file, int folder, const char *name)
{
	/* Opening a FIFO would otherwise wait for a writer. */
	const int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
	bool loaded;

	file->root = NULL;
	if (!stream) {
		reject(file, "it cannot be opened: %s", strerror(errno));
		if (fd >= 0)
			close(fd);
		return false;
	}
	loaded = parse(file, stream);
	fclose(stream);
	return loaded;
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

/* Totals stay below 2^63, so that any two can be added. */
bool check_count(struct job_file *file, const char *key, const json_t *count, uint64_t total)
{
	if (!check_type(file, key, count, A_COUNT))
		return false;
	if ((uint64_t)json_integer_value(count) > INT64_MAX - total)
		return reject(file, "'%.64s' is too large to add", key);
	return true;
}
