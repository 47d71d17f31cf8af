// SPDX-License-Identifier: GPL-2.0-only
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "rig.h"

/* The default queues are too large for soft-RoCE, and other providers only cost time. */
static __attribute__((__constructor__)) void configure_libfabric(void)
{
	setenv("FI_PROVIDER", "verbs,ofi_rxm", 1);
	setenv("FI_UNIVERSE_SIZE", "4", 1);
	setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", 1);
	setenv("FI_OFI_RXM_RX_SIZE", "32", 1);
	setenv("FI_OFI_RXM_TX_SIZE", "32", 1);
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "32", 1);
	setenv("FI_OFI_RXM_MSG_TX_SIZE", "32", 1);
	unsetenv("FI_MR_CACHE_MONITOR");
}

void rig_open(struct rig *rig)
{
	struct fi_info *hints = fi_allocinfo();

	must(hints);
	*rig = (struct rig){};
	hints->caps = FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
	must(!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &rig->info));
	fi_freeinfo(hints);
	must(!fi_fabric(rig->info->fabric_attr, &rig->fabric, NULL));
	must(!fi_domain(rig->fabric, rig->info, &rig->domain, NULL));
}

void rig_close(struct rig *rig)
{
	if (rig->ep) {
		must(!fi_close(&rig->ep->fid) && !fi_close(&rig->inbox_mr->fid));
		must(!fi_close(&rig->cq->fid) && !fi_close(&rig->av->fid));
		munmap(rig->inbox, LEN);
	}
	must(!fi_close(&rig->domain->fid) && !fi_close(&rig->fabric->fid));
	fi_freeinfo(rig->info);
}

static struct fid_mr *register_range(const struct rig *rig, const void *addr, size_t len)
{
	struct fid_mr *mr;

	must(!fi_mr_reg(rig->domain, addr, len, FI_WRITE | FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL));
	return mr;
}

uint64_t rig_key(const struct rig *rig, const void *addr, size_t len)
{
	struct fid_mr *mr = register_range(rig, addr, len);
	uint64_t key = fi_mr_key(mr);

	must(!fi_close(&mr->fid));
	return key;
}

uint64_t rig_cache(const struct rig *rig, const void *addr, size_t len)
{
	uint64_t key;

	rig_key(rig, addr, len);
	key = rig_key(rig, addr, len);
	return rig_key(rig, addr, len) == key ? key : 0;
}

static void open_endpoint(struct rig *rig)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);

	must(!fi_av_open(rig->domain, &av_attr, &rig->av, NULL));
	must(!fi_cq_open(rig->domain, &cq_attr, &rig->cq, NULL));
	must(!fi_endpoint(rig->domain, rig->info, &rig->ep, NULL));
	must(!fi_ep_bind(rig->ep, &rig->av->fid, 0));
	must(!fi_ep_bind(rig->ep, &rig->cq->fid, FI_TRANSMIT | FI_RECV));
	must(!fi_enable(rig->ep) && !fi_getname(&rig->ep->fid, name, &len));
	must(fi_av_insert(rig->av, name, 1, &rig->self, 0, NULL) == 1);
	rig->inbox = map_anon(NULL, LEN);
	rig->inbox_mr = register_range(rig, rig->inbox, LEN);
}

/* Fails until the connection is up, which reading the queue brings about. */
static bool start_write(const struct rig *rig, const void *addr, struct fid_mr *mr)
{
	fi_cq_read(rig->cq, NULL, 0);
	return !fi_write(rig->ep, addr, LEN, fi_mr_desc(mr), rig->self, (uintptr_t)rig->inbox,
			 fi_mr_key(rig->inbox_mr), NULL);
}

bool rig_sends(struct rig *rig, const void *addr, uint64_t seed)
{
	char *expected = malloc(LEN);
	struct fi_cq_entry done;
	struct fid_mr *mr;
	bool same;

	must(expected);
	if (!rig->ep)
		open_endpoint(rig);
	memset(rig->inbox, 0, LEN);
	mr = register_range(rig, addr, LEN);
	must(eventually(start_write(rig, addr, mr)));
	must(eventually(fi_cq_read(rig->cq, &done, 1) == 1));
	must(!fi_close(&mr->fid));

	fill(expected, LEN, seed);
	same = !memcmp(rig->inbox, expected, LEN);
	free(expected);
	return same;
}

long count_watches(void)
{
	return read_number(SYSFS "watches");
}
