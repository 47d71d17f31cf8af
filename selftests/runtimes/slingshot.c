// SPDX-License-Identifier: GPL-2.0-only
/* Opens a fabric of the cxi provider. */
#include <rdma/fabric.h>

int main(void)
{
	struct fi_fabric_attr attr = { .prov_name = "cxi" };
	struct fid_fabric *fabric;

	return fi_fabric(&attr, &fabric, NULL);
}
