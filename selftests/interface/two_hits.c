// SPDX-License-Identifier: MIT
/* Uses the inlined calls more than once, which tempts a compiler to make functions of them. */
#include <usrcache/local.h>

int two_hits(struct usrcache_local *local, const void *first, const void *second, size_t len);

int two_hits(struct usrcache_local *local, const void *first, const void *second, size_t len)
{
	const struct usrcache_reg *regs[2] = { NULL, NULL };
	int err = usrcache_local_get(local, first, len, 0, &regs[0]);

	if (!err)
		err = usrcache_local_get(local, second, len, USRCACHE_LOCAL_WRITE, &regs[1]);
	usrcache_local_put(local, regs[0]);
	usrcache_local_put(local, regs[1]);
	return err;
}
