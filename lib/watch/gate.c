// SPDX-License-Identifier: MIT
#include "core/pages.h"
#include "watch/gate.h"

bool usrc_gates_map(struct usrc_device *device)
{
	struct usrcache_ioc_map_gates arg = { .size = sizeof(arg) };
	struct usrcache_gate *gates, *none = NULL;
	int err;

	if (READ_ONCE(device->lacks_gates))
		return false;
	err = usrc_device_call(device, USRCACHE_IOC_MAP_GATES, &arg);
	if (err == -ENOTTY)
		WRITE_ONCE(device->lacks_gates, true);
	if (err)
		return false;

	gates = (struct usrcache_gate *)(uintptr_t)arg.out_addr;
	/* Another thread may have mapped the same page meanwhile. */
	if (!__atomic_compare_exchange_n(&device->gates, &none, gates, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE))
		usrc_pages_free(gates, usrc_page_size());
	return true;
}

bool usrc_gated_grant_make(struct usrc_device *device, struct usrc_gated_grant *grant, uint64_t id,
			   uint64_t tag)
{
	struct usrcache_ioc_grant_gated arg = { .size = sizeof(arg), .id = id, .tag = tag };
	uid_t uid = geteuid();

	if (usrc_device_call_by_id(device, USRCACHE_IOC_GRANT_GATED, &arg))
		return false;
	/* If another thread has changed the uid meanwhile, we cannot tell whose the grant is. */
	grant->uid = uid == geteuid() ? uid : (uid_t)-1;
	grant->token = arg.out_token;
	store_release(&grant->made, true);
	return true;
}
