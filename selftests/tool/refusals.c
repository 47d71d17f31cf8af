// SPDX-License-Identifier: GPL-2.0-only
/* Prints what the module offers and refuses, and what the library says of that, for parts_test.sh. */
#include <errno.h>
#include <stdio.h>
#include <usrcache/peer.h>

#include "helpers/util.h"

/* Each request is all zero, so a part that is there finds some other fault with it, or none. */
static void print_ioctls(int fd)
{
	fputs("unsupported:", stdout);
	for (unsigned int nr = 0; nr <= _IOC_NRMASK; nr++) {
		uint32_t arg[64] = { sizeof(arg) };

		if (dev_call(fd, _IO(USRCACHE_IOC_TYPE, nr), arg) == -EOPNOTSUPP)
			printf(" %u", nr);
	}
	putchar('\n');
}

static void print_result(const char *call, int err)
{
	printf("%s: %s\n", call, err ? usrcache_last_error() : "ok");
}

int main(void)
{
	struct usrcache_peer_attr attr = { .size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL };
	struct usrcache_ioc_info info = { .size = sizeof(info) };
	char *page = map_anon(NULL, PAGE);
	struct usrcache_token token;
	struct usrcache_peer *peer;
	int fd = dev_open();
	void *view;

	must(!dev_call(fd, USRCACHE_IOC_INFO, &info));
	printf("rights: %u\n", info.out_rights);
	print_ioctls(fd);

	print_result("kernel transport", usrcache_peer_create(&attr, &peer));
	must(!usrcache_peer_create(NULL, &peer));
	print_result("export to map",
		     usrcache_peer_export(peer, page, PAGE, USRCACHE_PEER_READ | USRCACHE_PEER_MAP, &token));
	must(!usrcache_peer_export(peer, page, PAGE, USRCACHE_PEER_READ, &token));
	print_result("map", usrcache_peer_map(peer, &token, 0, PAGE, &view));
	print_result("share", usrcache_peer_share(peer, page, PAGE, USRCACHE_PEER_READ, &token));
	return 0;
}
