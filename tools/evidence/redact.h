/* SPDX-License-Identifier: MIT */
/* Takes out of a text what would identify the node or its user. */
#ifndef USRCACHE_EVIDENCE_REDACT_H
#define USRCACHE_EVIDENCE_REDACT_H

#include <stddef.h>

/* Learns the names of the host and the user. Call it first. */
void redact_setup(void);

/*
 * Replaces those names and the home folder, in any case, and every byte that is not printable
 * ASCII. @text is a string in a buffer of @size bytes.
 */
void redact_names(char *text, size_t size);

/*
 * Also replaces whatever looks like a GUID or an address: udev can name an adapter after its
 * GUID. It is not for versions, many of which look like addresses.
 */
void redact_all(char *text, size_t size);

#endif
