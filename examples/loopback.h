/* SPDX-License-Identifier: MIT */
/* Two reliable queue pairs on one adapter, connected to each other. Plain verbs. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <infiniband/verbs.h>

#define LOOPBACK_DEPTH 64

/* How a port reaches itself. */
struct loopback_route {
	struct ibv_ah_attr address;
	uint16_t pkey_index;
	uint8_t ack_timeout;	/* a packet is sent again after 4.096 us times two to this power */
};

/* For one thread at a time. */
struct loopback {
	struct ibv_cq *cq;
	struct ibv_qp *sender, *receiver;
	struct loopback_route route;
	enum ibv_wc_status status;	/* of the last completion that loopback_rdma() saw */
};

/* Opens the named device, or the first whose port 1 is active. NULL if there is none. */
struct ibv_pd *loopback_open_pd(const char *name);
void loopback_close_pd(struct ibv_pd *pd);

/* These return 0 or a negative errno. */
int loopback_create(struct loopback *link, struct ibv_pd *pd);
int loopback_wait(struct loopback *link, struct ibv_wc *completion);

/* loopback_create() in two steps, for a caller that chooses the port and the route itself. */
int loopback_create_queues(struct loopback *link, struct ibv_pd *pd, uint32_t depth);
int loopback_connect(struct loopback *link, const struct loopback_route *route);

/* One RDMA write or read, start to finish. The link survives a failure. */
int loopback_rdma(struct loopback *link, enum ibv_wr_opcode opcode, const void *local,
		  uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len);

void loopback_destroy(struct loopback *link);

#endif
