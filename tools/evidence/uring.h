/* SPDX-License-Identifier: MIT */
/* One request through io_uring, with no library. For use inside a trial. */
#ifndef USRCACHE_EVIDENCE_URING_H
#define USRCACHE_EVIDENCE_URING_H

#include <stddef.h>

/* Has the kernel do madvise(), with no such system call. Ends the trial if it cannot. */
void uring_madvise(void *addr, size_t len, int advice);

#endif
