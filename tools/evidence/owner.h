/* SPDX-License-Identifier: MIT */
/*
 * A second process that owns a buffer, for the trial to copy from and to. It is the trial's child,
 * so Yama's default of 1 allows process_vm_readv(), which it would not between two ranks.
 */
#ifndef USRCACHE_EVIDENCE_OWNER_H
#define USRCACHE_EVIDENCE_OWNER_H

#include <sys/types.h>
#include <usrcache/peer.h>

#include "trial.h"

/* An export or a share. */
struct offer {
	struct usrcache_token token;
	char why_not[REASON_SIZE];	/* empty if the token is good */
};

/* Both processes see this. */
struct owner {
	int server;
	pid_t pid;
	char *buffer;		/* in the owner */
	size_t len;
	unsigned int pattern;	/* that the buffer should hold */
	size_t matching;
	struct offer export, share;
};

/* The buffer holds a pattern, and is both exported and shared if it can be. */
struct owner *owner_start(size_t len);

/* Has the owner put new pages, with a new pattern, in its buffer. */
void owner_replace(struct owner *owner);

/* Asks the owner whether its buffer holds @pattern. */
bool owner_sees(struct owner *owner, unsigned int pattern);

/* A peer that goes through the module. NULL, with usrcache_last_error(), if there can be none. */
struct usrcache_peer *module_peer(void);

#endif
