/* SPDX-License-Identifier: MIT */
/* Buffers for a trial, and the patterns by which their bytes are judged. */
#ifndef USRCACHE_EVIDENCE_BUFFER_H
#define USRCACHE_EVIDENCE_BUFFER_H

#include "core/util.h"

/* Maps private memory in small pages: at @addr, replacing what is there, or anywhere for NULL. */
char *buffer_map(char *addr, size_t len);

/* How long a buffer of small pages should be: at least three pages, and short if memlock is. */
size_t buffer_len(void);

/* The memlock limit in KiB, or -1 if there is none. */
long memlock_kib(void);

/* For the end of a message about pinning: a sentence that names the limit, if there is one. */
const char *memlock_hint(void);

/*
 * A pattern has a number. Each of its words differs from zero, from its other words, and from
 * every other pattern's. @offset says where in the pattern @bytes begins. It and @len are
 * multiples of 8.
 */
unsigned int pattern_new(void);
void pattern_fill(void *bytes, size_t offset, size_t len, unsigned int pattern);

/* Returns how many of the bytes are in words that match. */
size_t pattern_count(const void *bytes, size_t offset, size_t len, unsigned int pattern);

#endif
