// SPDX-License-Identifier: GPL-2.0-only
/* Closes an endpoint in the middle of a rendezvous. UCX 1.16 to 1.21 need their cache for that. */
#include <ucp/api/ucp.h>

#include "runtime.h"

#define MESSAGE_BYTES (1UL << 20)

static ucp_worker_h sender, receiver;

static void progress(void)
{
	ucp_worker_progress(sender);
	ucp_worker_progress(receiver);
}

static void ignore_error(void *arg, ucp_ep_h endpoint, ucs_status_t status)
{
	(void)arg;
	(void)endpoint;
	(void)status;
}

int main(void)
{
	ucp_ep_params_t ep_params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			      UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler.cb = ignore_error,
	};
	const ucp_request_param_t defaults = {}, by_force = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};
	ucp_context_h context = (ucp_context_h)runtime_open(false);
	const ucp_worker_params_t worker_params = {};
	ucp_tag_recv_info_t offer;
	ucp_address_t *address;
	ucs_status_ptr_t send;
	ucp_ep_h endpoint;
	size_t length;

	must(ucp_worker_create(context, &worker_params, &sender) == UCS_OK);
	must(ucp_worker_create(context, &worker_params, &receiver) == UCS_OK);
	must(ucp_worker_get_address(receiver, &address, &length) == UCS_OK);
	ep_params.address = address;
	must(ucp_ep_create(sender, &ep_params, &endpoint) == UCS_OK);

	send = ucp_tag_send_nbx(endpoint, map_anon(NULL, MESSAGE_BYTES), MESSAGE_BYTES, 1, &defaults);
	must(UCS_PTR_IS_PTR(send));
	while (!ucp_tag_probe_nb(receiver, 1, ~0ULL, 0, &offer))
		progress();
	ucp_ep_close_nbx(endpoint, &by_force);
	while (ucp_request_check_status(send) == UCS_INPROGRESS)
		progress();
	puts(ucs_status_string(ucp_request_check_status(send)));
	return 0;
}
