// SPDX-License-Identifier: MIT
#include <time.h>

#include "core/pages.h"
#include "watch/gate.h"

/* About as long as the longest copy takes: some tens of microseconds. */
#define SPINS 200000

bool usrc_gates_map(struct usrc_device *device)
{
	struct usrcache_ioc_map_gates arg = { .size = sizeof(arg) };
	struct usrcache_gate *gates, *none = NULL;

	if (usrc_device_call(device, USRCACHE_IOC_MAP_GATES, &arg))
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

/*
 * The copy is running on another processor, and cannot sleep. But a real-time kernel may
 * have preempted it for us, so after a while we get out of its way.
 */
void usrc_gate_wait(const struct usrcache_gate *gate)
{
	const struct timespec moment = { .tv_nsec = 20000 };

	for (unsigned long spins = 0; load_acquire(&gate->copies); spins++)
		if (spins >= SPINS)
			syscall(SYS_nanosleep, &moment, NULL);
}
