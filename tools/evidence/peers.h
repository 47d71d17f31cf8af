/* SPDX-License-Identifier: MIT */
/* Checks copies between two processes by their bytes. These need the module, but no adapter. */
#ifndef USRCACHE_EVIDENCE_PEERS_H
#define USRCACHE_EVIDENCE_PEERS_H

#define NR_PEER_CHECKS 2

struct peer_check {
	const char *name;	/* for --only and JSON, so it never changes */
	const char *summary;
	void (*trial)(const void *unused, void *nothing);
};

extern const struct peer_check peer_checks[NR_PEER_CHECKS];

#endif
