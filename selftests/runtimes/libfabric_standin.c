// SPDX-License-Identifier: GPL-2.0-only
/* A libfabric that opens any fabric, for providers whose hardware we lack. */
#include <rdma/fabric.h>

uint32_t fi_version(void)
{
	return FI_VERSION(2, 0);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	(void)attr;
	(void)context;
	*fabric = NULL;
	return 0;
}
