/* SPDX-License-Identifier: MIT */
/* The facts about this node that "usrcache status" judges, as the caller sees them. */
#ifndef USRCACHE_TOOL_NODE_H
#define USRCACHE_TOOL_NODE_H

#include <linux/usrcache.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "core/util.h"
#include "dkms.h"

struct rdma_port {
	char device[64];
	unsigned int number;
	char state[32];		/* such as ACTIVE or DOWN */
	char link_layer[32];
};

/* Each *_error is 0 or a negative errno. */
struct node {
	bool module_loaded;
	char module_version[32];	/* empty if sysfs does not say */
	bool parts_known;		/* not without sysfs, or from a module of release 1.1 */
	bool lacks_grants;		/* it was built without them */
	bool lacks_shares;
	struct dkms dkms;

	uint32_t interface_version;	/* 0 if the device did not say */
	int device_error;
	mode_t device_mode;		/* this and the next two: unless @device_error */
	struct usrcache_ioc_info info;
	int watch_error;		/* from a watch of one page */

	rlim_t memlock;
	bool secure_boot;
	bool signatures_required;
	unsigned int ptrace_scope;	/* 0 without Yama */

	struct rdma_port *ports;
	size_t n_ports;
	bool verbs_accessible;		/* at least one device */
};

void node_inspect(struct node *node);
void node_release(struct node *node);

#endif
