// SPDX-License-Identifier: MIT
#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "common/files.h"
#include "survey.h"
#include "trial.h"

/* What the software drivers give as their vendor. */
#define VENDOR_RXE 0xffffff
#define VENDOR_SIW 0x626d74

#define PKEY_FULL_MEMBER 0x8000

/* 268 ms. With its retries, a route that leads nowhere fails in a few seconds. */
#define ACK_TIMEOUT 16

/* In order of preference, as in UCX: on many fabrics only some of a port's GIDs work. */
enum gid_kind { V2_IPV4, V2_IPV6, V2_LINK_LOCAL, V1, INFINIBAND, GID_KINDS };

static const char *const gid_kinds[GID_KINDS] = {
	[V2_IPV4] = "RoCE v2 over IPv4",
	[V2_IPV6] = "RoCE v2 over IPv6",
	[V2_LINK_LOCAL] = "RoCE v2, link-local",
	[V1] = "RoCE v1",
	[INFINIBAND] = "LID and global header",
};

static enum gid_kind kind_of(const struct ibv_gid_entry *entry)
{
	struct in6_addr address;

	memcpy(&address, &entry->gid, sizeof(address));
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? V1 : INFINIBAND;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return V2_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&address) ? V2_LINK_LOCAL : V2_IPV6;
}

/* Two limited members of a partition cannot talk, and the first key is often a limited one. */
static uint16_t full_member_pkey(struct ibv_context *context, const struct port *port)
{
	for (int i = 0; i < port->attr.pkey_tbl_len; i++) {
		__be16 key;

		if (!ibv_query_pkey(context, port->number, i, &key) && be16toh(key) > PKEY_FULL_MEMBER)
			return i;
	}
	return 0;
}

static void find_routes(struct ibv_context *context, struct port *port, int gid_index)
{
	const bool ethernet = port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	const struct loopback_route by_lid = {
		.address = { .dlid = port->attr.lid, .port_num = port->number },
		.pkey_index = ethernet ? 0 : full_member_pkey(context, port),
		.ack_timeout = ACK_TIMEOUT,
	};
	struct route by_kind[GID_KINDS] = {};

	if (!ethernet && gid_index < 0 && !(port->attr.flags & IBV_QPF_GRH_REQUIRED))
		port->routes[port->nr_routes++] = (struct route) { by_lid, "LID" };

	/* The table has gaps, and in a container most of it belongs to other namespaces. */
	for (int i = 0; i < port->attr.gid_tbl_len && i <= UINT8_MAX; i++) {
		struct ibv_gid_entry entry;
		struct route *route;

		if ((gid_index >= 0 && i != gid_index) ||
		    ibv_query_gid_ex(context, port->number, i, &entry, 0))
			continue;
		route = &by_kind[kind_of(&entry)];
		if (route->kind)
			continue;
		*route = (struct route) { by_lid, gid_kinds[kind_of(&entry)] };
		route->way.address.is_global = 1;
		route->way.address.grh = (struct ibv_global_route) {
			.dgid = entry.gid, .sgid_index = i, .hop_limit = 64
		};
	}
	for (int kind = 0; kind < GID_KINDS && port->nr_routes < MAX_ROUTES; kind++)
		if (by_kind[kind].kind)
			port->routes[port->nr_routes++] = by_kind[kind];
}

static const char *software_driver(const struct port *port)
{
	char parent[32];

	if (port->device_attr.vendor_id == VENDOR_SIW)
		return "siw";
	/* Older versions of rxe give no vendor, but sysfs names the interface that they run on. */
	if (port->device_attr.vendor_id == VENDOR_RXE ||
	    read_text(parent, sizeof(parent), SYS_RDMA "%s/parent", port->device) > 0)
		return "rdma_rxe";
	return NULL;
}

static void add_port(struct survey *survey, const struct port *port)
{
	if (survey->nr_ports < MAX_PORTS)
		survey->ports[survey->nr_ports++] = *port;
}

static void survey_device(struct ibv_device *device, const struct wish *wish, struct survey *survey)
{
	struct port common = { .number = wish->port ?: 1, .transport = device->transport_type };
	struct ibv_context *context;

	snprintf(common.device, sizeof(common.device), "%s", ibv_get_device_name(device));
	trial_step("querying an adapter");
	context = ibv_open_device(device);
	common.open_error = context ? ibv_query_device(context, &common.device_attr) : errno ?: EIO;
	common.software = software_driver(&common);
	if (!context || common.open_error) {
		add_port(survey, &common);
		return;
	}

	for (int number = 1; number <= common.device_attr.phys_port_cnt; number++) {
		struct port port = common;

		port.number = number;
		if ((wish->port && wish->port != number) || ibv_query_port(context, number, &port.attr))
			continue;
		find_routes(context, &port, wish->gid_index);
		add_port(survey, &port);
	}
	ibv_close_device(context);
}

void survey_ports(const void *arg, void *found)
{
	const struct wish *wish = arg;
	struct survey *survey = found;
	struct ibv_device **devices;

	trial_step("listing the adapters");
	devices = ibv_get_device_list(NULL);
	for (size_t i = 0; devices && devices[i]; i++) {
		if (wish->device && strcmp(wish->device, ibv_get_device_name(devices[i])) != 0)
			continue;
		survey->device_exists = true;
		survey_device(devices[i], wish, survey);
	}
}
