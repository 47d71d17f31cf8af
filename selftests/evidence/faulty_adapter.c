// SPDX-License-Identifier: GPL-2.0-only
/* Makes soft-RoCE misbehave, or pass for an adapter of another kind. */
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>

#include "fault.h"

/* The InfiniBand port. Its first P_Key is a limited member's, and its second is empty. */
#define LID 0x2a7
#define FULL_PKEY_INDEX 2

/* In the guest, the GID that works. */
#define IPV4_GID_INDEX 1

/* How many transfers the command makes to choose a port. */
#define PROBE_TRANSFERS 2

/* The two names that the linker's --wrap gives to each function. */
__typeof__(ibv_get_device_list) __real_ibv_get_device_list, __wrap_ibv_get_device_list;
__typeof__(ibv_open_device) __real_ibv_open_device, __wrap_ibv_open_device;
__typeof__(ibv_query_device) __real_ibv_query_device, __wrap_ibv_query_device;
__typeof__(ibv_create_qp) __real_ibv_create_qp, __wrap_ibv_create_qp;
__typeof__(ibv_modify_qp) __real_ibv_modify_qp, __wrap_ibv_modify_qp;
__typeof__(ibv_query_pkey) __real_ibv_query_pkey, __wrap_ibv_query_pkey;
__typeof__(_ibv_query_gid_ex) __real__ibv_query_gid_ex, __wrap__ibv_query_gid_ex;

static struct verbs_context real;

static bool is_infiniband(void)
{
	return fault("infiniband") || fault("infiniband-grh");
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
	static int seen;
	int count;

	if (fault("silent") || (fault("falls-silent") && seen >= PROBE_TRANSFERS))
		return 0;
	count = real.context.ops.poll_cq(cq, most, completions);
	seen += count;
	if (count && fault("bad-completion") && seen > PROBE_TRANSFERS)
		completions->status = IBV_WC_LOC_PROT_ERR;
	return count;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	if (fault("short-transfers"))
		request->sg_list->length--;
	return real.context.ops.post_send(qp, request, bad);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	int err = real.query_port(context, port, attr, size);

	if (is_infiniband()) {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->lid = LID;
		attr->pkey_tbl_len = FULL_PKEY_INDEX + 1;
		attr->flags = fault("infiniband-grh") ? IBV_QPF_GRH_REQUIRED : 0;
	}
	if (fault("port-down"))
		attr->state = IBV_PORT_DOWN;
	return err;
}

struct ibv_device **__wrap_ibv_get_device_list(int *count)
{
	struct ibv_device **devices = __real_ibv_get_device_list(count);

	if (fault("iwarp"))
		devices[0]->transport_type = IBV_TRANSPORT_IWARP;
	return devices;
}

struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = __real_ibv_open_device(device);

	if (!context)
		return NULL;
	real = *verbs_get_ctx(context);
	context->ops.poll_cq = poll_cq;
	context->ops.post_send = post_send;
	verbs_get_ctx(context)->query_port = query_port;
	return context;
}

int __wrap_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int err = __real_ibv_query_device(context, attr);

	if (fault("hardware") && strcmp(ibv_get_device_name(context->device), "rxe0") != 0) {
		attr->vendor_id = 0x2c9;
		attr->vendor_part_id = 4123;
		strcpy(attr->fw_ver, "20.39.1.2");
	}
	return err;
}

struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	errno = EOPNOTSUPP;
	return fault("efa") ? NULL : __real_ibv_create_qp(pd, attr);
}

int __wrap_ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
	static const uint16_t keys[] = { 0x7fff, 0x8000, [FULL_PKEY_INDEX] = 0x8012 };

	if (!is_infiniband())
		return __real_ibv_query_pkey(context, port, index, key);
	*key = htobe16(keys[index]);
	return 0;
}

int __wrap__ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
			     struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	int err = __real__ibv_query_gid_ex(context, port, index, entry, flags, size);

	if (is_infiniband())
		entry->gid_type = IBV_GID_TYPE_IB;
	return err;
}

static bool reaches_itself(const struct ibv_ah_attr *address)
{
	if (is_infiniband())
		return address->dlid == LID && address->is_global == fault("infiniband-grh");
	return address->is_global && address->grh.sgid_index != IPV4_GID_INDEX;
}

/* Refuses what the pretended fabric would. The rest goes by soft-RoCE's own GID. */
int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr changed = *attr;

	if (!is_infiniband() && !fault("no-ipv4"))
		return __real_ibv_modify_qp(qp, attr, mask);
	if (mask & IBV_QP_PKEY_INDEX && is_infiniband() && attr->pkey_index != FULL_PKEY_INDEX)
		return EINVAL;
	if (mask & IBV_QP_AV && !reaches_itself(&attr->ah_attr))
		return ENETUNREACH;

	changed.pkey_index = 0;
	changed.ah_attr.is_global = 1;
	changed.ah_attr.grh = (struct ibv_global_route) { .sgid_index = IPV4_GID_INDEX, .hop_limit = 1 };
	return ibv_query_gid(qp->context, 1, IPV4_GID_INDEX, &changed.ah_attr.grh.dgid) ?:
	       __real_ibv_modify_qp(qp, &changed, mask);
}
