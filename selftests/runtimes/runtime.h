/* SPDX-License-Identifier: GPL-2.0-only */
/* What the tests and the benchmark need of a runtime. Nothing here knows of usrcache. */
#ifndef RUNTIME_H
#define RUNTIME_H

#include <stdio.h>
#include <stdlib.h>

#include "helpers/util.h"

/* A context has a registration cache of its own, which all of its links share. */
struct context;
struct link;

/* Prints the runtime's name and version. MPI has only one context. */
struct context *runtime_open(bool for_threads);
void runtime_close(struct context *context);

/* Connects through the adapter. One thread at a time may use a link. */
struct link *runtime_connect(struct context *context);
void runtime_disconnect(struct link *link);

/* Sends one message and receives one, leaving it to the runtime to register the buffers. */
void runtime_transfer(struct link *link, const void *from, void *to, size_t len);

/* Registers a buffer and releases it. MPI has no such call. */
void runtime_register(struct context *context, void *buffer, size_t len);

/*
 * Maps a buffer that touches no other. A cache may merge neighbours, or drop one with the other,
 * and its counts would then depend on where the kernel happens to put things.
 */
static inline char *map_apart(size_t len)
{
	return map_anon(NULL, len + 2 * PAGE) + PAGE;
}

#endif
