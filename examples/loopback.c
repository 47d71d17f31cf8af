// SPDX-License-Identifier: MIT
#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>

#include "loopback.h"

#define PORT 1

static struct ibv_pd *open_if_active(struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_port_attr port;
	struct ibv_pd *pd = NULL;

	if (!context)
		return NULL;
	if (!ibv_query_port(context, PORT, &port) && port.state == IBV_PORT_ACTIVE)
		pd = ibv_alloc_pd(context);
	if (!pd)
		ibv_close_device(context);
	return pd;
}

struct ibv_pd *loopback_open_pd(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_pd *pd = NULL;

	if (!devices)
		return NULL;
	for (struct ibv_device **device = devices; *device && !pd; device++)
		if (!name || !strcmp(name, ibv_get_device_name(*device)))
			pd = open_if_active(*device);
	ibv_free_device_list(devices);
	return pd;
}

void loopback_close_pd(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;

	ibv_dealloc_pd(pd);
	ibv_close_device(context);
}

/* InfiniBand goes by LID. RoCE goes by GID, and an IPv4 one is likeliest to have a route. */
static int own_address(struct ibv_context *context, struct ibv_ah_attr *address)
{
	struct ibv_port_attr port;
	union ibv_gid gid;
	int err = ibv_query_port(context, PORT, &port);

	if (err)
		return err;
	*address = (struct ibv_ah_attr) { .dlid = port.lid, .port_num = PORT };
	if (port.link_layer != IBV_LINK_LAYER_ETHERNET)
		return 0;

	address->is_global = 1;
	address->grh.hop_limit = 1;
	for (int i = 0; i < port.gid_tbl_len && !ibv_query_gid(context, PORT, i, &gid); i++) {
		int ipv4 = IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&gid);

		if (!i || ipv4) {
			address->grh.dgid = gid;
			address->grh.sgid_index = i;
		}
		if (ipv4)
			break;
	}
	return 0;
}

static int connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, const struct loopback_route *route)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_RESET, 0 },
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = {
		.ah_attr = route->address,
		.port_num = route->address.port_num,
		.pkey_index = route->pkey_index,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = route->ack_timeout,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	struct ibv_port_attr port;
	int err = ibv_query_port(qp->context, attr.port_num, &port);

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps) && !err; i++) {
		attr.path_mtu = port.active_mtu;
		attr.qp_state = steps[i].state;
		err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask);
	}
	return -err;
}

static int connect_both(struct loopback *link)
{
	return connect_qp(link->sender, link->receiver, &link->route) ?:
	       connect_qp(link->receiver, link->sender, &link->route);
}

int loopback_connect(struct loopback *link, const struct loopback_route *route)
{
	link->route = *route;
	return connect_both(link);
}

int loopback_create_queues(struct loopback *link, struct ibv_pd *pd, uint32_t depth)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
		.cap = { depth, depth, 1, 1, 0 },
	};
	int err;

	memset(link, 0, sizeof(*link));
	link->cq = ibv_create_cq(pd->context, 2 * depth, NULL, NULL, 0);
	attr.send_cq = link->cq;
	attr.recv_cq = link->cq;
	if (link->cq)
		link->sender = ibv_create_qp(pd, &attr);
	if (link->sender)
		link->receiver = ibv_create_qp(pd, &attr);
	if (link->receiver)
		return 0;
	err = errno ?: EIO;
	loopback_destroy(link);
	return -err;
}

int loopback_create(struct loopback *link, struct ibv_pd *pd)
{
	struct loopback_route route = { .ack_timeout = 20 };
	int err = loopback_create_queues(link, pd, LOOPBACK_DEPTH) ?:
		  -own_address(pd->context, &route.address) ?: loopback_connect(link, &route);

	if (err)
		loopback_destroy(link);
	return err;
}

int loopback_wait(struct loopback *link, struct ibv_wc *completion)
{
	int n;

	while (!(n = ibv_poll_cq(link->cq, 1, completion)))
		sched_yield();
	return n == 1 && completion->status == IBV_WC_SUCCESS ? 0 : -EIO;
}

int loopback_rdma(struct loopback *link, enum ibv_wr_opcode opcode, const void *local,
		  uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len)
{
	struct ibv_sge sge = { .addr = (uintptr_t)local, .length = len, .lkey = lkey };
	struct ibv_send_wr *bad, request = {
		.opcode = opcode,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { .remote_addr = (uintptr_t)remote, .rkey = rkey },
	};
	struct ibv_wc completion = {};
	int err = -ibv_post_send(link->sender, &request, &bad) ?: loopback_wait(link, &completion);

	link->status = completion.status;
	if (err)
		connect_both(link);
	return err;
}

void loopback_destroy(struct loopback *link)
{
	if (link->receiver)
		ibv_destroy_qp(link->receiver);
	if (link->sender)
		ibv_destroy_qp(link->sender);
	if (link->cq)
		ibv_destroy_cq(link->cq);
	memset(link, 0, sizeof(*link));
}
