// SPDX-License-Identifier: GPL-2.0-only
/* Messages from a libfabric endpoint to itself, over verbs. */
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <string.h>

#include "runtime.h"
#include "upper_cache.h"

__attribute__((__weak__)) const struct upper_cache *upper_cache;

struct context {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
};

struct link {
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *endpoint;
	fi_addr_t self;
};

struct context *runtime_open(bool for_threads)
{
	struct context *context = calloc(1, sizeof(*context));
	struct fi_info *hints = fi_allocinfo();

	printf("libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	must(context && hints);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = for_threads ? FI_THREAD_SAFE : FI_THREAD_UNSPEC;
	/* Without FI_MR_LOCAL, libfabric registers each large message itself. */
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	if (upper_cache) {
		hints->domain_attr->mr_mode |= FI_MR_LOCAL;
		upper_cache->prepare();
	}
	hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
	must(!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &context->info));
	fi_freeinfo(hints);
	must(!fi_fabric(context->info->fabric_attr, &context->fabric, NULL));
	must(!fi_domain(context->fabric, context->info, &context->domain, NULL));
	if (upper_cache)
		upper_cache->open(context->domain);
	return context;
}

void runtime_close(struct context *context)
{
	if (upper_cache)
		upper_cache->close();
	must(!fi_close(&context->domain->fid) && !fi_close(&context->fabric->fid));
	fi_freeinfo(context->info);
	free(context);
}

struct link *runtime_connect(struct context *context)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct link *link = calloc(1, sizeof(*link));
	char name[FI_NAME_MAX];
	size_t length = sizeof(name);

	must(link && !fi_av_open(context->domain, &av_attr, &link->av, NULL));
	must(!fi_cq_open(context->domain, &cq_attr, &link->cq, NULL));
	must(!fi_endpoint(context->domain, context->info, &link->endpoint, NULL));
	must(!fi_ep_bind(link->endpoint, &link->av->fid, 0));
	must(!fi_ep_bind(link->endpoint, &link->cq->fid, FI_TRANSMIT | FI_RECV));
	must(!fi_enable(link->endpoint) && !fi_getname(&link->endpoint->fid, name, &length));
	must(fi_av_insert(link->av, name, 1, &link->self, 0, NULL) == 1);
	return link;
}

void runtime_disconnect(struct link *link)
{
	must(!fi_close(&link->endpoint->fid) && !fi_close(&link->cq->fid) && !fi_close(&link->av->fid));
	free(link);
}

/* Returns how many operations completed, which is at most one. */
static int progress(struct link *link)
{
	struct fi_cq_entry entry;
	ssize_t n = fi_cq_read(link->cq, &entry, 1);

	must(n == 1 || n == -FI_EAGAIN);
	/* Soft-RoCE's work is done by kernel threads, which need the processor. */
	if (n != 1)
		sched_yield();
	return n == 1;
}

void runtime_transfer(struct link *link, const void *from, void *to, size_t len)
{
	void *from_descriptor = NULL, *to_descriptor = NULL;
	void *from_held = upper_cache ? upper_cache->get(from, len, &from_descriptor) : NULL;
	void *to_held = upper_cache ? upper_cache->get(to, len, &to_descriptor) : NULL;
	int completed = 0;
	ssize_t err;

	must(!fi_recv(link->endpoint, to, len, to_descriptor, FI_ADDR_UNSPEC, NULL));
	/* The first send is refused until the connection is up. */
	while ((err = fi_send(link->endpoint, from, len, from_descriptor, link->self, NULL)) == -FI_EAGAIN)
		completed += progress(link);
	must(!err);
	while (completed < 2)
		completed += progress(link);
	if (upper_cache) {
		upper_cache->put(from_held);
		upper_cache->put(to_held);
	}
}

void runtime_register(struct context *context, void *buffer, size_t len)
{
	struct fid_mr *mr;
	void *descriptor;

	if (upper_cache) {
		upper_cache->put(upper_cache->get(buffer, len, &descriptor));
		return;
	}
	must(!fi_mr_reg(context->domain, buffer, len, FI_REMOTE_READ, 0, 0, 0, &mr, NULL));
	must(!fi_close(&mr->fid));
}
