// SPDX-License-Identifier: GPL-2.0-only
/* Tagged messages between two UCX workers of one process. */
#include <sched.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include "runtime.h"

#define TAG 1

struct link {
	ucp_worker_h sender, receiver;
	ucp_ep_h endpoint;
};

static const ucp_request_param_t defaults;

static void complete(struct link *link, ucs_status_ptr_t request)
{
	must(!UCS_PTR_IS_ERR(request));
	if (!request)
		return;
	/* Soft-RoCE's work is done by kernel threads, which need the processor. */
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		if (!(ucp_worker_progress(link->sender) + ucp_worker_progress(link->receiver)))
			sched_yield();
	must(ucp_request_check_status(request) == UCS_OK);
	ucp_request_free(request);
}

struct context *runtime_open(bool for_threads)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		.features = UCP_FEATURE_TAG,
		.mt_workers_shared = for_threads,
	};
	ucp_context_h context;

	printf("UCX %s\n", ucp_get_version_string());
	must(ucp_init(&params, NULL, &context) == UCS_OK);
	return (struct context *)context;
}

void runtime_close(struct context *context)
{
	ucp_cleanup((ucp_context_h)context);
}

struct link *runtime_connect(struct context *context)
{
	ucp_ep_params_t ep_params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	struct link *link = calloc(1, sizeof(*link));
	ucp_worker_params_t worker_params = {};
	ucp_address_t *address;
	size_t length;

	must(link);
	must(ucp_worker_create((ucp_context_h)context, &worker_params, &link->sender) == UCS_OK);
	must(ucp_worker_create((ucp_context_h)context, &worker_params, &link->receiver) == UCS_OK);
	must(ucp_worker_get_address(link->receiver, &address, &length) == UCS_OK);
	ep_params.address = address;
	must(ucp_ep_create(link->sender, &ep_params, &link->endpoint) == UCS_OK);
	ucp_worker_release_address(link->receiver, address);
	complete(link, ucp_ep_flush_nbx(link->endpoint, &defaults));
	return link;
}

void runtime_disconnect(struct link *link)
{
	complete(link, ucp_ep_close_nbx(link->endpoint, &defaults));
	ucp_worker_destroy(link->sender);
	ucp_worker_destroy(link->receiver);
	free(link);
}

void runtime_transfer(struct link *link, const void *from, void *to, size_t len)
{
	ucs_status_ptr_t receive = ucp_tag_recv_nbx(link->receiver, to, len, TAG, ~0ULL, &defaults);

	complete(link, ucp_tag_send_nbx(link->endpoint, from, len, TAG, &defaults));
	complete(link, receive);
}

static uct_md_h open_adapter(void)
{
	uct_component_attr_t attr = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };
	uct_component_h *component;
	uct_md_config_t *config;
	unsigned int count;
	uct_md_h adapter;

	must(uct_query_components(&component, &count) == UCS_OK);
	while (uct_component_query(*component, &attr) != UCS_OK || strcmp(attr.name, "ib") != 0) {
		must(--count);
		component++;
	}
	must(uct_md_config_read(*component, NULL, NULL, &config) == UCS_OK);
	must(uct_md_open(*component, "rxe0", config, &adapter) == UCS_OK);
	return adapter;
}

/* This is what a message does in UCX 1.13, whose ucp_mem_unmap() drops the entry from the cache. */
static void register_with_transport(void *buffer, size_t len)
{
	static uct_md_h adapter;
	uct_mem_h handle;

	adapter = adapter ?: open_adapter();
	must(uct_md_mem_reg(adapter, buffer, len, UCT_MD_MEM_ACCESS_RMA, &handle) == UCS_OK);
	must(uct_md_mem_dereg(adapter, handle) == UCS_OK);
}

void runtime_register(struct context *context, void *buffer, size_t len)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = buffer,
		.length = len,
	};
	unsigned int major, minor, release;
	ucp_mem_h handle;

	ucp_get_version(&major, &minor, &release);
	if (minor == 13) {
		register_with_transport(buffer, len);
		return;
	}
	must(ucp_mem_map((ucp_context_h)context, &params, &handle) == UCS_OK);
	must(ucp_mem_unmap((ucp_context_h)context, handle) == UCS_OK);
}
