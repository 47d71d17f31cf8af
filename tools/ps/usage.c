// SPDX-License-Identifier: MIT
#include "usage.h"

const struct quantity_info quantities[N_QUANTITIES] = {
	[OPENS] = { "opens", "OPENS", .help = "Opens of /dev/usrcache" },
	[WATCHES] = { "watches", "WATCHES", .help = "Watches, with dead ones not yet read" },
	[PINNED_BYTES] = { "pinned_bytes", "PINNED", "Bytes that watches pin", .bytes = true },
	[INVALIDATIONS] = { "invalidations", "INVALIDATIONS", "Watches that have died",
			    .cumulative = true },
	[GRANTS] = { "grants", "GRANTS", .help = "Grants to peers" },
	[PEER_READ_BYTES] = { "peer_read_bytes", "PEER-READ", "Bytes copied from peers",
			      .bytes = true, .cumulative = true },
	[PEER_WRITTEN_BYTES] = { "peer_written_bytes", "PEER-WRITTEN", "Bytes copied to peers",
				 .bytes = true, .cumulative = true },
	[MEMORY_REGIONS] = { "memory_regions", "MRS",
			     .help = "User memory regions that RDMA devices report" },
	[MEMORY_REGION_BYTES] = { "memory_region_bytes", "MR-BYTES",
				  "Bytes in user memory regions that RDMA devices report",
				  .bytes = true },
	[VM_PIN_BYTES] = { "vm_pin_bytes", "VMPIN",
			   "VmPin: bytes that memory regions and other drivers pin, without watches",
			   .bytes = true },
	[VM_LCK_BYTES] = { "vm_lck_bytes", "VMLCK", "VmLck: bytes locked by mlock(), without watches",
			   .bytes = true },
};

void add_usage(struct usage *sum, const struct usage *part)
{
	for (int i = 0; i < N_QUANTITIES; i++)
		sum->of[i] += part->of[i];
}
