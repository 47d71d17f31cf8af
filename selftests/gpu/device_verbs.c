// SPDX-License-Identifier: GPL-2.0-only
/* The machine's first active adapter, which sends to itself. */
#include <pthread.h>
#include <unistd.h>
#include <usrcache/verbs.h>

#include "../../examples/loopback.h"
#include "rig.h"

static pthread_mutex_t link_lock = PTHREAD_MUTEX_INITIALIZER;
static struct loopback loop;
static struct ibv_pd *pd;

static bool create(struct usrcache_attr *attr, struct usrcache **created)
{
	pd = loopback_open_pd(NULL);
	if (!pd)
		return false;
	if (standin)
		standin->peer_memory = true;
	must_equal(0, loopback_create(&loop, pd));
	must_equal(0, usrcache_verbs_create(pd, attr, created));
	return true;
}

static void send(const struct usrcache_reg *reg, const char *addr, size_t len, char *to)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, to, len,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

	must(mr);
	pthread_mutex_lock(&link_lock);
	must_equal(0, loopback_rdma(&loop, IBV_WR_RDMA_WRITE, addr, usrcache_verbs_lkey(reg), to,
				    mr->rkey, len));
	pthread_mutex_unlock(&link_lock);
	must_equal(0, ibv_dereg_mr(mr));
}

static bool can_register(char *addr, size_t len)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, len, IBV_ACCESS_LOCAL_WRITE);
	uint64_t offset;
	int fd;

	if (!mr && !provider->export_dmabuf(provider->ctx, addr, len, &fd, &offset)) {
		mr = ibv_reg_dmabuf_mr(pd, offset, len, (uintptr_t)addr, fd,
				       IBV_ACCESS_LOCAL_WRITE);
		close(fd);
	}
	return mr && !ibv_dereg_mr(mr);
}

const struct device verbs_device = { "verbs", create, send, can_register };
