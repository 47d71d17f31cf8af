/* SPDX-License-Identifier: MIT */
/* Lists this node's RDMA ports, and how each might reach itself. */
#ifndef USRCACHE_EVIDENCE_SURVEY_H
#define USRCACHE_EVIDENCE_SURVEY_H

#include "../../examples/loopback.h"
#include "core/util.h"

#define MAX_PORTS 128
#define MAX_ROUTES 3

#define SYS_RDMA "/sys/class/infiniband/"

/* What the command line asks for. */
struct wish {
	const char *device;	/* or NULL */
	int port;		/* or 0 */
	int gid_index;		/* or -1 */
};

struct route {
	struct loopback_route way;
	const char *kind;	/* a string constant, such as "RoCE v2 over IPv4" */
};

struct port {
	char device[IBV_SYSFS_NAME_MAX];
	int number;
	int open_error;		/* an errno; if it is set, the rest is not */
	const char *software;	/* the driver's name if there is no hardware behind it, or NULL */
	enum ibv_transport_type transport;
	struct ibv_device_attr device_attr;
	struct ibv_port_attr attr;
	struct route routes[MAX_ROUTES];	/* the likeliest to work first */
	int nr_routes;
};

struct survey {
	bool device_exists;	/* the one that was asked for, or any */
	struct port ports[MAX_PORTS];
	int nr_ports;
};

/* A trial, from a struct wish to a struct survey that has only the ports that were asked for. */
void survey_ports(const void *wish, void *survey);

#endif
