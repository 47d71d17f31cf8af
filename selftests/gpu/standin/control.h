/* SPDX-License-Identifier: GPL-2.0-only */
/* What a test can see and set in a stand-in driver, which exports one of these as "standin". */
#ifndef STANDIN_CONTROL_H
#define STANDIN_CONTROL_H

#include <stdbool.h>

struct standin {
	bool initialized;
	unsigned long calls;
	long references;	/* contexts and handles that are retained or pushed */

	unsigned long fail_at;	/* the value of calls at which one fails */
	const char *fail_call;	/* a function that always fails */
	int error;		/* what both fail with */
	bool wide_bounds;	/* CUDA gives a reservation's bounds for a mapping in it */
	bool no_mappings;	/* CUDA does not know the attributes that name a mapping */
	bool no_ioctls;		/* CUDA makes no request of its kernel driver */
	long pages_before;	/* bytes of a new allocation's dma-buf that come before it */
	bool peer_memory;	/* ibv_reg_mr() can pin device memory that is allocated from now on */
};

#endif
