// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sends a buffer, replaces its pages where no runtime's hooks can see, and sends it again. Unlike
 * the sender of selftests/runtimes, this builds against glibc 2.17.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtimes/runtime.h"

#define MESSAGE_BYTES (64UL << 10)

int main(void)
{
	char *from = map_apart(MESSAGE_BYTES), *to = map_apart(MESSAGE_BYTES);
	struct context *context = runtime_open(false);
	struct link *link = runtime_connect(context);

	fill(from, MESSAGE_BYTES, 1);
	runtime_transfer(link, from, to, MESSAGE_BYTES);
	must(!syscall(SYS_madvise, from, MESSAGE_BYTES, MADV_DONTNEED));
	fill(from, MESSAGE_BYTES, 2);
	runtime_transfer(link, from, to, MESSAGE_BYTES);
	puts(memcmp(from, to, MESSAGE_BYTES) != 0 ? "old bytes" : "right bytes");
	runtime_disconnect(link);
	runtime_close(context);
	return 0;
}
