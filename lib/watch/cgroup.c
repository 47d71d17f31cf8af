// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "watch/cgroup.h"

/* The process's place in the hierarchy that has the memory controller. */
struct place {
	char *path;		/* from the hierarchy's root */
	bool is_v1;
};

static FILE *open_in(const char *folder, const char *name)
{
	FILE *file;
	char *path;

	if (asprintf(&path, "%s/%s", folder, name) < 0)
		return NULL;
	file = fopen(path, "re");
	free(path);
	return file;
}

/* Returns what follows @key in the first line that starts with it, or NULL. The caller frees it. */
static char *read_value(const char *folder, const char *name, const char *key)
{
	FILE *file = open_in(folder, name);
	char *line = NULL, *value = NULL;
	size_t size = 0;

	if (!file)
		return NULL;
	while (!value && getline(&line, &size, file) > 0)
		if (!strncmp(line, key, strlen(key)))
			value = strdup(line + strlen(key));
	free(line);
	fclose(file);
	return value;
}

/* Lowers *@limit to a file's number. A missing file sets no limit, and nor does "max". */
static void apply_limit(uint64_t *limit, const char *folder, const char *name, const char *key)
{
	char *value = read_value(folder, name, key);
	uint64_t bytes = value && isdigit((unsigned char)*value) ? strtoull(value, NULL, 10) : UINT64_MAX;

	if (bytes < *limit)
		*limit = bytes;
	free(value);
}

/* Counts a cgroup's CPUs, which are listed as in "0-3,8". Returns 0 if it has no set of its own. */
static unsigned long count_cpus(const char *folder)
{
	char *list = read_value(folder, "cpuset.cpus.effective", "");
	unsigned long count = 0;

	for (char *at = list; at && isdigit((unsigned char)*at); at += *at == ',') {
		unsigned long first = strtoul(at, &at, 10);

		count += *at == '-' ? strtoul(at + 1, &at, 10) - first + 1 : 1;
	}
	free(list);
	return count;
}

/* Returns the process's part of the limit of one cgroup in version 2. */
static uint64_t own_limit(const char *folder, unsigned int cpus)
{
	uint64_t limit = UINT64_MAX;
	unsigned long all_cpus;

	apply_limit(&limit, folder, "memory.max", "");
	apply_limit(&limit, folder, "memory.high", "");
	all_cpus = limit == UINT64_MAX ? 0 : count_cpus(folder);
	return all_cpus > cpus ? limit / all_cpus * cpus : limit;
}

/* Goes up from the process's own @folder, cutting it short, to the mount point in its first @top bytes. */
static uint64_t lowest_limit(char *folder, size_t top, bool is_v1, unsigned int cpus)
{
	uint64_t limit = UINT64_MAX;
	char *slash;

	/* This includes the ancestors that a container cannot see. */
	if (is_v1)
		apply_limit(&limit, folder, "memory.stat", "hierarchical_memory_limit ");
	do {
		uint64_t own = is_v1 ? UINT64_MAX : own_limit(folder, cpus);

		if (is_v1)
			apply_limit(&own, folder, "memory.limit_in_bytes", "");
		if (own < limit)
			limit = own;
		slash = strrchr(folder + top, '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return limit;
}

/* Tells whether a list with commas has the word "memory". It cuts the list up. */
static bool names_memory(char *list)
{
	while (list)
		if (!strcmp(strsep(&list, ",\n"), "memory"))
			return true;
	return false;
}

/* Lines are "ID:CONTROLLERS:PATH". Version 2 lists no controller, and has those that 1 does not. */
static struct place find_place(const char *self)
{
	FILE *file = open_in(self, "cgroup");
	struct place place = {};
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return place;
	while (!place.is_v1 && getline(&line, &size, file) > 0) {
		char *rest = line, *controllers;
		bool is_v1;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		if (!rest)
			continue;
		is_v1 = *controllers;
		if (is_v1 && !names_memory(controllers))
			continue;
		free(place.path);
		place.is_v1 = is_v1;
		place.path = strndup(rest, strcspn(rest, "\n"));
	}
	free(line);
	fclose(file);
	return place;
}

/*
 * Takes a line of mountinfo: "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". Returns the
 * lowest limit that this mount shows, if it is of our hierarchy and holds our place.
 */
static uint64_t limit_in_mount(char *line, const struct place *place, unsigned int cpus)
{
	char *tail = strstr(line, place->is_v1 ? " - cgroup " : " - cgroup2 ");
	char *root = NULL, *point, *folder;
	uint64_t limit;
	size_t skip;

	if (!tail || (place->is_v1 && !names_memory(strrchr(tail, ' ') + 1)))
		return UINT64_MAX;
	for (int field = 0; field < 4; field++)
		root = strsep(&line, " ");
	point = strsep(&line, " ");
	if (!point)
		return UINT64_MAX;

	/* A container may have only its own part of the hierarchy mounted. */
	skip = strcmp(root, "/") ? strlen(root) : 0;
	if (strncmp(place->path, root, skip) != 0 || (place->path[skip] && place->path[skip] != '/') ||
	    asprintf(&folder, "%s%s", point, place->path + skip) < 0)
		return UINT64_MAX;
	limit = lowest_limit(folder, strlen(point), place->is_v1, cpus);
	free(folder);
	return limit;
}

uint64_t usrc_cgroup_memory(const char *self, unsigned int cpus)
{
	uint64_t limit = UINT64_MAX;
	struct place place;
	char *line = NULL;
	size_t size = 0;
	FILE *mounts;
	int saved_errno = errno, cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	place = find_place(self);
	mounts = place.path ? open_in(self, "mountinfo") : NULL;
	while (mounts && getline(&line, &size, mounts) > 0) {
		uint64_t shown = limit_in_mount(line, &place, cpus);

		if (shown < limit)
			limit = shown;
	}
	if (mounts)
		fclose(mounts);
	free(line);
	free(place.path);
	pthread_setcancelstate(cancel, NULL);
	errno = saved_errno;
	return limit;
}
