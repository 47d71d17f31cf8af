// SPDX-License-Identifier: GPL-2.0-only
/* Faults in usrcache and in the kernel, which "usrcache evidence" must notice. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <usrcache/peer.h>
#include <usrcache/verbs.h>

#include "fault.h"

/* The two names that the linker's --wrap gives to each function. */
__typeof__(usrcache_verbs_create) __real_usrcache_verbs_create, __wrap_usrcache_verbs_create;
__typeof__(usrcache_peer_read) __real_usrcache_peer_read, __wrap_usrcache_peer_read;
__typeof__(usrcache_peer_attach) __real_usrcache_peer_attach, __wrap_usrcache_peer_attach;
__typeof__(madvise) __real_madvise, __wrap_madvise;

/* mlx5 prints the host's name in the same way. */
static void crash(void)
{
	struct utsname host;

	uname(&host);
	fprintf(stderr, "provider: %s: an error\n", host.nodename);
	abort();
}

int __wrap_usrcache_verbs_create(struct ibv_pd *pd, const struct usrcache_attr *attr,
				 struct usrcache **cache)
{
	struct usrcache_attr changed = *attr;

	if (fault("crash"))
		crash();
	if (fault("deaf-cache"))
		changed.monitor = USRCACHE_MONITOR_MANUAL;
	if (fault("no-cache"))
		changed.monitor = USRCACHE_MONITOR_NONE;
	return __real_usrcache_verbs_create(pd, &changed, cache);
}

int __wrap_usrcache_peer_read(struct usrcache_peer *peer, const struct usrcache_token *token,
			      size_t offset, void *dst, size_t len)
{
	int err = __real_usrcache_peer_read(peer, token, offset, dst, len);

	if (fault("bad-copies"))
		((char *)dst)[len - 1] ^= 1;
	return fault("stale-peers") ? 0 : err;
}

int __wrap_usrcache_peer_attach(struct usrcache_peer *peer, const struct usrcache_token *token,
				size_t offset, size_t len, void **addr)
{
	int err = __real_usrcache_peer_attach(peer, token, offset, len, addr);

	/* A copy stands in for a mapping that keeps the owner's old pages. */
	if (!err && fault("stale-peers"))
		*addr = memcpy(malloc(len), *addr, len);
	return err;
}

int __wrap_madvise(void *addr, size_t len, int advice)
{
	return advice == MADV_DONTNEED && fault("pages-stay") ? 0 : __real_madvise(addr, len, advice);
}
