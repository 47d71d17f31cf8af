// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/util.h"
#include "redact.h"

#define HIDDEN "***"

/* A shorter name is inside too many words, so it is hidden only where it stands alone. */
#define SHORTEST_INSIDE_WORDS 3

/* A MAC address has this many digits, and an IPv4 address this many separators. */
#define ADDRESS_DIGITS 12
#define ADDRESS_SEPARATORS 3

static char names[12][256];
static size_t nr_names;

static void add_name(const char *name, size_t len)
{
	/* Digits and punctuation alone, as in a home of "/", name nobody and would spoil versions. */
	if (nr_names < ARRAY_SIZE(names) && strspn(name, "0123456789/") < len)
		snprintf(names[nr_names++], sizeof(*names), "%.*s", (int)len, name);
}

static void add_whole_name(const char *name)
{
	if (name)
		add_name(name, strlen(name));
}

void redact_setup(void)
{
	static const char *const variables[] = { "HOME", "USER", "LOGNAME", "SUDO_USER" };
	const struct passwd *user = getpwuid(getuid());
	struct utsname host;

	if (!uname(&host)) {
		const char *domain = strchr(host.nodename, '.');

		add_whole_name(host.nodename);
		add_name(host.nodename, strcspn(host.nodename, "."));
		add_whole_name(domain ? domain + 1 : NULL);
	}
	if (user) {
		add_whole_name(user->pw_name);
		add_whole_name(user->pw_dir);
	}
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		add_whole_name(getenv(variables[i]));
}

/* The length of the longest name that begins at @at, which is within @text, or 0. */
static size_t name_at(const char *text, const char *at)
{
	size_t longest = 0;

	for (size_t i = 0; i < nr_names; i++) {
		size_t len = strlen(names[i]);

		if (strncasecmp(at, names[i], len) != 0)
			continue;
		if (len >= SHORTEST_INSIDE_WORDS ||
		    ((at == text || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[len])))
			longest = max_size(longest, len);
	}
	return longest;
}

/* The length of the address that begins at @at, or 0. */
static size_t address_at(const char *at)
{
	size_t len = strspn(at, "0123456789abcdefABCDEF.:_-"), separators = 0;

	if (!isxdigit((unsigned char)*at))
		return 0;
	while (!isxdigit((unsigned char)at[len - 1]))
		len--;
	for (size_t i = 0; i < len; i++)
		separators += !isxdigit((unsigned char)at[i]);
	return len - separators >= ADDRESS_DIGITS || separators >= ADDRESS_SEPARATORS ? len : 0;
}

static void redact(char *text, size_t size, bool addresses)
{
	char copy[4096];
	size_t used = 0;

	snprintf(copy, sizeof(copy), "%s", text);
	for (const char *at = copy; *at && used + sizeof(HIDDEN) <= size;) {
		size_t len = addresses ? address_at(at) : name_at(copy, at);

		if (len) {
			used = stpcpy(text + used, HIDDEN) - text;
			at += len;
		} else {
			text[used++] = *at >= ' ' && *at <= '~' ? *at : '?';
			at++;
		}
	}
	text[used] = '\0';
}

void redact_names(char *text, size_t size)
{
	redact(text, size, false);
}

/* Names go first, since an address could take a name's first letters and leave the rest. */
void redact_all(char *text, size_t size)
{
	redact(text, size, false);
	redact(text, size, true);
}
