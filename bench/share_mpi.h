/* SPDX-License-Identifier: MIT */
#ifndef SHARE_MPI_H
#define SHARE_MPI_H

#include <stdbool.h>
#include <stddef.h>

/* How this rank has copied messages, while @are_counted was set. */
struct copies {
	bool are_counted;
	size_t attached_bytes;	/* by memcpy(), to or from an attachment */
	size_t cma_bytes;
};

extern struct copies copies;

/* From UCX. */
unsigned int ucp_worker_progress(void *worker);

#endif
