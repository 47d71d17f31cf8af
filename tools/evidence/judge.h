/* SPDX-License-Identifier: MIT */
/*
 * Judges a way by the bytes that the adapter moves after it. There are four rounds, each on a new
 * buffer: sending and receiving, with a control and with the cache. The control keeps a bare
 * registration across the change. Only if that reaches the old pages can the cache's round fail,
 * so only then does the way pass.
 */
#ifndef USRCACHE_EVIDENCE_JUDGE_H
#define USRCACHE_EVIDENCE_JUDGE_H

#include "adapter.h"
#include "trial.h"
#include "ways.h"

enum direction { SEND, RECEIVE, DIRECTIONS };

/* What a round's transfer did. */
enum bytes {
	BYTES_UNSEEN,	/* the round did not get that far */
	BYTES_RIGHT,
	BYTES_OLD,	/* it reached the pages that were replaced */
	BYTES_CORRUPT,	/* it went wrong in some other way */
};

struct rounds {
	enum bytes control[DIRECTIONS], cached[DIRECTIONS];
};

struct verdict judge_way(const struct way *way, const struct target *target, struct rounds *rounds);

/* "right", "old" or "corrupt"; NULL for BYTES_UNSEEN. */
const char *bytes_name(enum bytes bytes);

#endif
