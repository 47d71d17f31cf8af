/* SPDX-License-Identifier: MIT */
/* Two reliable queue pairs on one adapter, connected to each other. Plain verbs. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <infiniband/verbs.h>

#define LOOPBACK_DEPTH 64

/* For one thread at a time. */
struct loopback {
	struct ibv_cq *cq;
	struct ibv_qp *sender, *receiver;
};

/* Opens the named device, or the first whose port 1 is active. NULL if there is none. */
struct ibv_pd *loopback_open_pd(const char *name);
void loopback_close_pd(struct ibv_pd *pd);

/* These return 0 or a negative errno. */
int loopback_create(struct loopback *link, struct ibv_pd *pd);
int loopback_wait(struct loopback *link, struct ibv_wc *completion);

/* One RDMA write or read, start to finish. The link survives a failure. */
int loopback_rdma(struct loopback *link, enum ibv_wr_opcode opcode, const void *local,
		  uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len);

void loopback_destroy(struct loopback *link);

#endif
