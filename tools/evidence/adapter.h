/* SPDX-License-Identifier: MIT */
/*
 * An open adapter that moves bytes to and from itself. For use inside a trial, which ends
 * if any of this fails.
 *
 * Every transfer is an RDMA read. Its completion means that the bytes are in memory, which the
 * completion of an RDMA write does not.
 */
#ifndef USRCACHE_EVIDENCE_ADAPTER_H
#define USRCACHE_EVIDENCE_ADAPTER_H

#include <usrcache/verbs.h>

#include "survey.h"

/* The rights that a buffer needs to be sent, and to be both received into and sent. */
#define SEND_ACCESS IBV_ACCESS_REMOTE_READ
#define RECEIVE_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)

/* A port, and one of its routes. */
struct target {
	const struct port *port;
	const struct route *route;
};

struct adapter {
	struct ibv_pd *pd;
	struct loopback link;
	struct ibv_mr *far_end;	/* the other side of every transfer; its pages never change */
};

/* This is enough to register memory, also on an adapter that cannot be connected. */
struct ibv_pd *adapter_open(const struct port *port);

void adapter_connect(struct adapter *adapter, const struct target *target);

/* ibv_reg_mr() and ibv_dereg_mr(), with no cache. */
struct ibv_mr *adapter_register(struct ibv_pd *pd, void *addr, size_t len, unsigned int access);
void adapter_deregister(struct ibv_mr *mr);

/* A cache that uses the module and has no limits. NULL, with usrcache_last_error(), if it cannot. */
struct usrcache *adapter_cache(struct ibv_pd *pd);
struct usrcache_stats cache_stats(struct usrcache *cache);

/* Ends the trial for an error from usrcache_get(). */
void cache_get_failed(int err);

/*
 * The adapter reads @len bytes at @addr through @mr. For each of the two @patterns, @counts
 * receives how many of the bytes that it delivered match.
 */
void adapter_send(struct adapter *adapter, const struct ibv_mr *mr, const char *addr, size_t len,
		  const unsigned int patterns[2], size_t counts[2]);

/* The adapter writes @pattern to @len bytes at @addr through @mr. */
void adapter_receive(struct adapter *adapter, const struct ibv_mr *mr, const char *addr, size_t len,
		     unsigned int pattern);

#endif
