// SPDX-License-Identifier: MIT
/*
 * AddressSanitizer ends a program in which another library comes before its own, for fear that
 * the other replaces malloc(). We do not, so we give it the option that turns this check off.
 *
 * A program that has its own __asan_default_options() hides ours, and a job can replace
 * ASAN_OPTIONS. But the check passes over a library whose name is empty, as the vDSO's can be. So
 * while the sanitizer starts, our libraries have no name in the dynamic linker's list, and a
 * debugger reads no symbols for them. That alone would not do: if a program uses _r_debug, we see
 * its copy, which is still empty.
 */
#include <link.h>

#include "core/util.h"

/*
 * Otherwise we would need the dynamic linker by name, which would bring it ahead of a sanitizer that
 * one of the program's libraries needs. The sanitizer then misses a symbol, and crashes.
 */
#pragma weak _r_debug

/* We, and what is preloaded after us, such as a second guard and libxpmem. */
#define MAX_AHEAD 8

/* Such a function runs while libraries are being relocated, so it must call none of them, not even libc. */
#define __early __attribute__((__no_sanitize__("address", "thread", "undefined")))

__attribute__((__visibility__("default"))) const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static struct {
	struct link_map *library;
	char *name;
} nameless[MAX_AHEAD];

static __early bool contains(const char *text, const char *part)
{
	for (; *text; text++) {
		size_t same = 0;

		while (part[same] && text[same] == part[same])
			same++;
		if (!part[same])
			return true;
	}
	return false;
}

/* Another guard may have taken the name already. */
static __early bool is_ours(const struct link_map *library)
{
	return !*library->l_name || contains(library->l_name, "libusrcache-") ||
	       contains(library->l_name, "libxpmem.so");
}

/*
 * Returns how many libraries come before the sanitizer, from @library on. It is 0 if none follows,
 * or if one of them is not ours: the program would not start without us, unless the check is off.
 */
static __early int count_ahead(const struct link_map *library)
{
	for (int count = 0; library && count <= MAX_AHEAD; count++, library = library->l_next) {
		if (contains(library->l_name, "libasan.so") || contains(library->l_name, "libclang_rt.asan"))
			return count;
		if (count && !is_ours(library))
			break;
	}
	return 0;
}

static void put_names_back(void)
{
	for (int i = 0; i < MAX_AHEAD; i++)
		if (nameless[i].library)
			nameless[i].library->l_name = nameless[i].name;
}

static __early __attribute__((__used__)) __typeof__(&put_names_back) take_names_away(void)
{
	struct link_map *library = _r_debug.r_map;

	while (library && library->l_ld != _DYNAMIC)
		library = library->l_next;
	for (int i = count_ahead(library) - 1; i >= 0; i--, library = library->l_next) {
		/* Another guard may have taken the name, and will put it back. */
		if (!*library->l_name)
			continue;
		nameless[i].library = library;
		nameless[i].name = library->l_name;
		library->l_name = "";
	}
	return put_names_back;
}

/* The sanitizer starts before any constructor. Only the resolver of an indirect function runs sooner. */
static void end_namelessness(void) __attribute__((__ifunc__("take_names_away")));

/* This comes before our other constructors, which may ask for our name. */
static __attribute__((__constructor__(101))) void after_the_sanitizer(void)
{
	end_namelessness();
}
