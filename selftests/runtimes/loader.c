// SPDX-License-Identifier: GPL-2.0-only
/*
 * loader now|lazy|deep|again LIBRARY... -- ARG...: opens each library with RTLD_LOCAL, as Python does,
 * and calls the last one's main(). It links no runtime itself. With "again" it unloads that
 * library afterwards, and does it all a second time.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int run(int flags, int argc, char **argv)
{
	int (*library_main)(int argc, char **argv), status, i;
	void *library = NULL;

	for (i = 0; i < argc && strcmp(argv[i], "--") != 0; i++) {
		library = dlopen(argv[i], flags | RTLD_LOCAL);
		if (!library) {
			puts(dlerror());
			return 1;
		}
	}
	library_main = library ? dlsym(library, "main") : NULL;
	if (!library_main)
		return 1;
	status = library_main(argc - i, argv + i);
	return status ?: dlclose(library);
}

int main(int argc, char **argv)
{
	int flags;

	if (argc < 2)
		return 2;
	flags = !strcmp(argv[1], "now") ? RTLD_NOW : RTLD_LAZY;
	if (!strcmp(argv[1], "deep"))
		flags |= RTLD_DEEPBIND;
	if (!strcmp(argv[1], "again") && run(flags, argc - 2, argv + 2))
		return 1;
	return run(flags, argc - 2, argv + 2);
}
