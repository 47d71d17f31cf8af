// SPDX-License-Identifier: MIT
/*
 * We run as the job's user, and every user can make things in the spool. It is sticky, so
 * nobody can rename or remove another's folder, and a path stays good once it has been checked.
 * But anybody can take the name of a user's folder before that user's first job does.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "spool.h"

#define WRITABLE_BY_OTHERS 0022

/* Returns false if the result does not fit. */
static __printf(2, 3) bool append(char path[PATH_MAX], const char *format, ...)
{
	const size_t length = strlen(path);
	va_list args;
	int added;

	va_start(args, format);
	added = vsnprintf(path + length, PATH_MAX - length, format, args);
	va_end(args);
	return length + added < PATH_MAX;
}

static bool is_own_folder(int parent, const char *name)
{
	struct stat status;

	return !fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && !(status.st_mode & WRITABLE_BY_OTHERS);
}

static bool make_own_folder(const char *path)
{
	return is_own_folder(AT_FDCWD, path) ||
	       ((!mkdir(path, 0700) || errno == EEXIST) && is_own_folder(AT_FDCWD, path));
}

/* The user's name is taken, so @path becomes UID.XXXXXX: an earlier task's, or a new one. */
static bool make_spare_folder(const char *spool, char path[PATH_MAX])
{
	const char *name = strrchr(path, '/') + 1;
	const struct dirent *entry;
	bool found = false;
	size_t length;
	DIR *list;

	if (!append(path, "."))
		return false;
	length = strlen(name);
	list = opendir(spool);
	while (list && !found && (entry = readdir(list)))
		found = !strncmp(entry->d_name, name, length) &&
			is_own_folder(dirfd(list), entry->d_name) &&
			append(path, "%s", entry->d_name + length);
	if (list)
		closedir(list);
	if (found)
		return true;
	if (!append(path, "XXXXXX") || !mkdtemp(path))
		return false;
	if (is_own_folder(AT_FDCWD, path))
		return true;
	/* The file system gives our folders to somebody else, as NFS does with root's. */
	rmdir(path);
	return false;
}

bool make_job_folder(const char *spool, unsigned long job, char path[PATH_MAX])
{
	const time_t now = time(NULL);
	struct stat status;
	struct tm date;

	if (stat(spool, &status) || (status.st_mode & WRITABLE_BY_OTHERS && !(status.st_mode & S_ISVTX)))
		return false;
	/* Not the local time, which is whatever the user's TZ says. */
	gmtime_r(&now, &date);
	*path = '\0';
	return append(path, "%s/%u", spool, geteuid()) &&
	       (make_own_folder(path) || make_spare_folder(spool, path)) &&
	       append(path, "/%d-%02d", 1900 + date.tm_year, 1 + date.tm_mon) && make_own_folder(path) &&
	       append(path, "/%lu", job) && make_own_folder(path);
}
