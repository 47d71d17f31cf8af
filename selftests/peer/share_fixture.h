/* SPDX-License-Identifier: GPL-2.0-only */
/* An owner that shares all of its address space, and a second process that touches it on request. */
#ifndef SELFTEST_SHARE_FIXTURE_H
#define SELFTEST_SHARE_FIXTURE_H

#include <usrcache/peer.h>

#include "helpers/harness.h"
#include "helpers/touch.h"
#include "helpers/util.h"

#define LEN (16 * PAGE)
#define READ_WRITE (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE)

struct request {
	char *addr;
	int store;	/* a byte, or -1 to load one */
};

FIXTURE(share) {
	struct usrcache_peer *peer;
	struct usrcache_token token;
	char *owned;
	int fd;			/* the library's */
	pid_t reader;
	int requests, answers;
};

typedef FIXTURE_DATA(share) share_fixture;

/* It stays attached. */
static inline char *attach(share_fixture *self, const void *addr, size_t len)
{
	void *view;

	must(!usrcache_peer_attach(self->peer, &self->token, (uintptr_t)addr, len, &view));
	return view;
}

static inline void serve(share_fixture *self, int requests, int answers)
{
	struct request request;

	while (read(requests, &request, sizeof(request)) == sizeof(request)) {
		char *view = attach(self, request.addr, 1);
		int answer = request.store < 0 ? try_load(view) : try_store(view, request.store);

		must(write(answers, &answer, sizeof(answer)) == sizeof(answer));
	}
	_exit(0);
}

static inline void send_request(share_fixture *self, void *addr, int store)
{
	const struct request request = { addr, store };

	must(write(self->requests, &request, sizeof(request)) == sizeof(request));
}

static inline int get_answer(share_fixture *self)
{
	int answer;

	must(read(self->answers, &answer, sizeof(answer)) == sizeof(answer));
	return answer;
}

/* As try_load() and try_store(), in the other process. */
#define PEER_LOADS(addr) (send_request(self, addr, -1), get_answer(self))
#define PEER_STORES(addr, byte) (send_request(self, addr, byte), get_answer(self))

#define MAPPED_BYTES() dev_info(self->fd, "share_mapped_bytes")

FIXTURE_SETUP(share)
{
	int requests[2], answers[2];

	self->fd = dup(STDERR_FILENO);
	close(self->fd);
	ASSERT_EQ(0, usrcache_peer_create(NULL, &self->peer));
	ASSERT_EQ(0, usrcache_peer_share(self->peer, NULL, USRCACHE_PEER_SHARE_ALL, READ_WRITE,
					 &self->token));
	must(!pipe(requests) && !pipe(answers));
	self->reader = fork();
	if (!self->reader) {
		close(requests[1]);
		serve(self, requests[0], answers[1]);
	}
	close(requests[0]);
	close(answers[1]);
	self->requests = requests[1];
	self->answers = answers[0];
	/*
	 * A page on each side keeps the kernel from putting anything into a hole that a test makes,
	 * and a peer's fault from mapping the neighbours.
	 */
	self->owned = map_anon(NULL, LEN + 2 * PAGE) + PAGE;
	must(!mprotect(self->owned - PAGE, PAGE, PROT_NONE) && !mprotect(self->owned + LEN, PAGE, PROT_NONE));
}

FIXTURE_TEARDOWN(share)
{
	kill(self->reader, SIGKILL);
	EXPECT_EQ(SIGKILL, wait_for(self->reader));
	EXPECT_EQ(0, usrcache_peer_destroy(self->peer));
}

#endif
