// SPDX-License-Identifier: MIT
/*
 * A child reads its parent's buffer with one copy, by a token sent over a socket.
 *
 *	cc peer.c $(pkg-config --cflags --libs usrcache)
 */
#include <err.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <usrcache/peer.h>

#define LEN (1UL << 20)

static char message[LEN];

static void check(int err)
{
	if (err)
		errx(1, "%s", usrcache_last_error());
}

static void receive(int owner)
{
	struct usrcache_peer_info info = { .size = sizeof(info) };
	struct usrcache_token token;
	struct usrcache_peer *peer;

	check(usrcache_peer_create(NULL, &peer));
	check(usrcache_peer_query(peer, &info));
	if (read(owner, &token, sizeof(token)) != sizeof(token))
		errx(1, "no token came");

	check(usrcache_peer_read(peer, &token, 0, message, LEN));
	for (size_t i = 0; i < LEN; i++)
		if (message[i] != (char)(i % 127))
			errx(1, "byte %zu is wrong", i);
	printf("read %lu bytes through %s\n", LEN,
	       info.transport == USRCACHE_TRANSPORT_KERNEL ? "the module" : "process_vm_readv()");
	usrcache_peer_destroy(peer);
}

int main(void)
{
	struct usrcache_token token;
	struct usrcache_peer *peer;
	int ends[2], status;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		err(1, "socketpair");
	child = fork();
	if (child < 0)
		err(1, "fork");
	close(ends[!child]);
	if (!child) {
		receive(ends[0]);
		return 0;
	}

	for (size_t i = 0; i < LEN; i++)
		message[i] = (char)(i % 127);
	check(usrcache_peer_create(NULL, &peer));
	check(usrcache_peer_export(peer, message, LEN, USRCACHE_PEER_READ, &token));
	if (write(ends[1], &token, sizeof(token)) != sizeof(token))
		err(1, "write");

	/* The owner takes no part in the copy. It only has to learn when that is over. */
	if (waitpid(child, &status, 0) < 0)
		err(1, "waitpid");
	check(usrcache_peer_revoke(peer, &token));
	usrcache_peer_destroy(peer);
	return status != 0;
}
