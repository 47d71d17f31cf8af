/* SPDX-License-Identifier: MIT */
/* What is counted, for a process or for the node, and its names in every output. */
#ifndef USRCACHE_TOOL_USAGE_H
#define USRCACHE_TOOL_USAGE_H

#include "core/util.h"

enum quantity {
	OPENS,
	WATCHES,
	PINNED_BYTES,
	INVALIDATIONS,
	GRANTS,
	PEER_READ_BYTES,
	PEER_WRITTEN_BYTES,
	N_MODULE_QUANTITIES,
	/* The adapters report these. */
	MEMORY_REGIONS = N_MODULE_QUANTITIES,
	MEMORY_REGION_BYTES,
	N_NODE_QUANTITIES,
	/* From /proc/PID/status, so only a process has these. */
	VM_PIN_BYTES = N_NODE_QUANTITIES,
	VM_LCK_BYTES,
	N_QUANTITIES,
};

struct quantity_info {
	const char *name;	/* in sysfs, fdinfo, JSON and metrics: it never changes */
	const char *heading;
	const char *help;
	bool bytes;
	bool cumulative;
};

extern const struct quantity_info quantities[N_QUANTITIES];

struct usage {
	uint64_t of[N_QUANTITIES];
	bool module_known, regions_known, vm_known;
};

static inline bool is_known(const struct usage *usage, enum quantity quantity)
{
	if (quantity >= N_NODE_QUANTITIES)
		return usage->vm_known;
	return quantity < N_MODULE_QUANTITIES ? usage->module_known : usage->regions_known;
}

void add_usage(struct usage *sum, const struct usage *part);

#endif
