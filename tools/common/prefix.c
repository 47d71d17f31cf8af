// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "prefix.h"

static void drop_last_component(char *path)
{
	*(strrchr(path, '/') ?: path) = '\0';
}

/* Gives the command's folder, with no symbolic link in it and no slash at the end. */
static void own_folder(char path[PATH_MAX])
{
	const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);

	if (length > 0)
		path[length] = '\0';
	else if (!realpath((const char *)getauxval(AT_EXECFN), path))
		path[0] = '\0';
	drop_last_component(path);
}

/* Resolves "..", so that the path is fit to show and to keep in a module file. */
static bool exists_in(const char *folder, const char *name, char path[PATH_MAX])
{
	size_t length;

	own_folder(path);
	for (; !strncmp(folder, "../", strlen("../")); folder += strlen("../"))
		drop_last_component(path);
	length = strlen(path);
	snprintf(path + length, PATH_MAX - length, "/%s%s", folder, name);
	return !access(path, F_OK);
}

bool find_own_file(const char *installed, const char *built, const char *name, char path[PATH_MAX])
{
	char in_build_tree[PATH_MAX];

	if (exists_in(installed, name, path))
		return true;
	if (!exists_in(built, name, in_build_tree))
		return false;
	memcpy(path, in_build_tree, PATH_MAX);
	return true;
}

bool find_library(const char *name, char path[PATH_MAX])
{
	return find_own_file(RELATIVE_LIBDIR "/", "../lib/", name, path);
}

bool find_subcommand(const char *name, char path[PATH_MAX])
{
	return find_own_file(RELATIVE_LIBEXECDIR "/usrcache/usrcache-", "../libexec/usrcache/usrcache-",
			     name, path);
}
