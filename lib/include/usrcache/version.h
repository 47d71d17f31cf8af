/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_VERSION_H
#define USRCACHE_VERSION_H

/*
 * The release of these headers. Every header in <usrcache/> includes this one.
 * Release 1.0.0 had none of these macros, so #if takes them as 0 there.
 */
#define USRCACHE_VERSION_MAJOR	1
#define USRCACHE_VERSION_MINOR	2
#define USRCACHE_VERSION_PATCH	0
#define USRCACHE_VERSION	"1.2.0"

/* A release as one number, which is larger for a later release. Both work in #if. */
#define USRCACHE_MAKE_VERSION(major, minor, patch) ((major) * 1000000 + (minor) * 1000 + (patch))
#define USRCACHE_VERSION_NUMBER \
	USRCACHE_MAKE_VERSION(USRCACHE_VERSION_MAJOR, USRCACHE_VERSION_MINOR, USRCACHE_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

/**
 * usrcache_version() - Get the release of the library that is loaded
 *
 * It may differ from %USRCACHE_VERSION_NUMBER, which is the release of the
 * headers that the program was compiled with. %USRCACHE_MAKE_VERSION(1, 1, 0)
 * gives the number of release 1.1.0, the first that has this call.
 *
 * Return: The major number times 1,000,000, plus the minor number times 1,000,
 * plus the patch number.
 */
int usrcache_version(void);

/**
 * usrcache_version_string() - Get the release of the loaded library, as text
 *
 * %USRCACHE_VERSION is the same for the headers. To compare releases, use
 * usrcache_version().
 *
 * Return: A constant string such as "1.1.0", never NULL.
 */
const char *usrcache_version_string(void);

#ifdef __cplusplus
}
#endif

#endif
