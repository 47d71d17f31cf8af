// SPDX-License-Identifier: MIT
#include <errno.h>
#include <string.h>

#include "adapter.h"
#include "buffer.h"
#include "trial.h"

struct ibv_pd *adapter_open(const struct port *port)
{
	struct ibv_context *context = NULL;
	struct ibv_device **devices;
	struct ibv_pd *pd;

	trial_step("opening the adapter");
	devices = ibv_get_device_list(NULL);
	errno = ENODEV;
	for (size_t i = 0; devices && devices[i] && !context; i++)
		if (!strcmp(port->device, ibv_get_device_name(devices[i])))
			context = ibv_open_device(devices[i]);
	trial_need(context, "ibv_open_device()");
	pd = ibv_alloc_pd(context);
	trial_need(pd, "ibv_alloc_pd()");
	return pd;
}

void adapter_connect(struct adapter *adapter, const struct target *target)
{
	size_t len = buffer_len();
	int err;

	adapter->pd = adapter_open(target->port);
	trial_step("making queue pairs");
	/* Real adapters pin their queues, so these are as short as can be. */
	err = -loopback_create_queues(&adapter->link, adapter->pd, 1);
	if (err == EOPNOTSUPP || err == ENOSYS || (err && target->port->transport != IBV_TRANSPORT_IB))
		trial_end(NOT_TRIED, "The adapter has no reliable connected (RC) queue pairs, as EFA and usNIC have none. This command needs them to move bytes.");
	if (err)
		trial_end(NOT_TRIED, "Cannot make RC queue pairs: %s.%s", strerror(err), memlock_hint());

	trial_step("connecting the port to itself");
	err = -loopback_connect(&adapter->link, &target->route->way);
	if (err)
		trial_end(NOT_TRIED, "Cannot connect the port to itself: %s.", strerror(err));
	adapter->far_end = adapter_register(adapter->pd, buffer_map(NULL, len), len, RECEIVE_ACCESS);
}

struct ibv_mr *adapter_register(struct ibv_pd *pd, void *addr, size_t len, unsigned int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, len, access);
	int err = errno;

	/* Some drivers report the memlock limit as EFAULT, so any error may be due to that. */
	if (!mr)
		trial_end(NOT_TRIED, "ibv_reg_mr() of %zu KiB failed: %s.%s", len >> 10, strerror(err),
			  memlock_hint());
	return mr;
}

void adapter_deregister(struct ibv_mr *mr)
{
	int err = ibv_dereg_mr(mr);

	if (err)
		trial_end(FAILED, "ibv_dereg_mr() failed: %s.", strerror(err));
}

struct usrcache *adapter_cache(struct ibv_pd *pd)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr),
		.monitor = USRCACHE_MONITOR_KERNEL,
		.max_entries = SIZE_MAX,
		.max_bytes = SIZE_MAX,
	};
	struct usrcache *cache;

	trial_step("making a cache");
	return usrcache_verbs_create(pd, &attr, &cache) ? NULL : cache;
}

struct usrcache_stats cache_stats(struct usrcache *cache)
{
	struct usrcache_stats stats = { .size = sizeof(stats) };

	usrcache_get_stats(cache, &stats);
	return stats;
}

void cache_get_failed(int err)
{
	trial_end(err == -ENOMEM && memlock_kib() >= 0 ? NOT_TRIED : FAILED,
		  "usrcache_get() failed: %s", usrcache_last_error());
}

static void rdma_read(struct adapter *adapter, const void *to, uint32_t lkey, const void *from,
		      uint32_t rkey, size_t len)
{
	struct loopback *link = &adapter->link;
	int err;

	trial_step("waiting for a completion");
	err = loopback_rdma(link, IBV_WR_RDMA_READ, to, lkey, from, rkey, len);
	if (err)
		trial_end(FAILED, "An RDMA read failed: %s.",
			  link->status ? ibv_wc_status_str(link->status) : strerror(-err));
	trial_step("checking bytes");
}

void adapter_send(struct adapter *adapter, const struct ibv_mr *mr, const char *addr, size_t len,
		  const unsigned int patterns[2], size_t counts[2])
{
	const struct ibv_mr *far = adapter->far_end;

	counts[0] = 0;
	counts[1] = 0;
	for (size_t done = 0; done < len; done += far->length) {
		size_t piece = min_size(len - done, far->length);

		/* Bytes that never arrive must not look right. */
		memset(far->addr, 0, piece);
		rdma_read(adapter, far->addr, far->lkey, addr + done, mr->rkey, piece);
		for (int i = 0; i < 2; i++)
			counts[i] += pattern_count(far->addr, done, piece, patterns[i]);
	}
}

void adapter_receive(struct adapter *adapter, const struct ibv_mr *mr, const char *addr, size_t len,
		     unsigned int pattern)
{
	const struct ibv_mr *far = adapter->far_end;

	for (size_t done = 0; done < len; done += far->length) {
		size_t piece = min_size(len - done, far->length);

		pattern_fill(far->addr, done, piece, pattern);
		rdma_read(adapter, addr + done, mr->lkey, far->addr, far->rkey, piece);
	}
}
