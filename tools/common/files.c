// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "tool.h"

int read_text(char *text, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	ssize_t length;
	va_list args;
	int fd, err;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	text[0] = '\0';
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	length = read(fd, text, size - 1);
	err = -errno;
	close(fd);
	if (length < 0)
		return err;
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return length;
}

bool find_field(const char *text, const char *prefix, const char *name, uint64_t *value)
{
	const char *line;
	char key[64];

	snprintf(key, sizeof(key), "\n%s%s:\t", prefix, name);
	line = strstr(text, key);
	return line && scan_number(line + strlen(key), 0, UINT64_MAX, value);
}
