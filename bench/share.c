// SPDX-License-Identifier: MIT
/*
 * share [LIBRARY]: what an attachment costs its peer, and what a share costs its owner.
 * With no library, the same of <usrcache/peer.h>.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <usrcache/peer.h>

#include "share_common.h"

#define TURNS 50

static void load_each_page(const volatile char *bytes)
{
	for (size_t i = 0, page = PAGE; i < MIB; i += page)
		(void)bytes[i];
}

static int64_t be_owner(void *buffer, int64_t unused)
{
	(void)unused;
	small_pages(buffer, MIB);
	return share_all();
}

static void touches(void)
{
	char *source = free_place(MIB), *seen;
	int64_t segid = 0;
	pid_t owner = start_other(be_owner, source, &segid);
	char *copy = small_pages(free_place(MIB), MIB);
	const struct iovec here = { copy, MIB }, there = { source, MIB };
	xpmem_apid_t apid = get(segid);

	if (wanted("attach and detach 1 MiB"))
		show(least(TURNS, NOTHING, detach(attach(apid, source, MIB)), NOTHING));
	if (wanted("attach 1 MiB, load from each page and detach"))
		show(least(TURNS, NOTHING, (load_each_page(seen = attach(apid, source, MIB)), detach(seen)), NOTHING));
	seen = attach(apid, source, MIB);
	require(!memcmp(seen, copy, MIB), "the attachment's bytes");
	if (wanted("later loads"))
		show(least(TURNS, NOTHING, load_each_page(seen), NOTHING));
	if (wanted("the same loads from the process's own memory"))
		show(least(TURNS, NOTHING, load_each_page(copy), NOTHING));
	if (wanted("process_vm_readv of 1 MiB"))
		show(least(TURNS, NOTHING, require(process_vm_readv(owner, &here, 1, &there, 1, 0) == MIB, "readv"),
			   NOTHING));
	detach(seen);
	stop_other(owner);
}

static int64_t be_peer(void *buffer, int64_t segid)
{
	load_each_page(attach(get(segid), buffer, MIB));
	return segid;
}

static void show_munmap(const char *when, char *place)
{
	const size_t lengths[] = { PAGE, MIB };

	for (size_t i = 0; i < COUNT(lengths); i++)
		if (wanted("munmap of %zu KiB, %s", lengths[i] / KIB, when))
			show(least(TURNS, small_pages(place, lengths[i]), munmap(place, lengths[i]), NOTHING));
	reserve(place, MIB);
}

static int64_t munmaps(void *place, int64_t unused)
{
	char *touched = small_pages(free_place(MIB), MIB);
	int64_t segid;
	pid_t peer;

	show_munmap("with no share", place);
	segid = share_all();
	show_munmap("with all memory shared", place);
	peer = start_other(be_peer, touched, &segid);
	show_munmap("and a peer that has touched other pages", place);
	stop_other(peer);
	return unused;
}

static void attach_and_detach(struct usrcache_peer *peer, const struct usrcache_token *token)
{
	void *addr;

	if (usrcache_peer_attach(peer, token, 0, MIB, &addr) || usrcache_peer_detach(peer, addr))
		fail(usrcache_last_error());
}

static void native_calls(void)
{
	struct usrcache_token token;
	struct usrcache_peer *peer;
	char *place = free_place(MIB);

	heading("<usrcache/peer.h>");
	show_munmap("with no share", place);
	if (usrcache_peer_create(NULL, &peer))
		fail(usrcache_last_error());
	show_munmap("with the device open, and no share", place);
	if (usrcache_peer_share(peer, small_pages(free_place(MIB), MIB), MIB, USRCACHE_PEER_READ, &token))
		fail(usrcache_last_error());
	if (wanted("usrcache_peer_attach and _detach, cached"))
		show(least(TURNS, NOTHING, attach_and_detach(peer, &token), NOTHING));
	usrcache_peer_destroy(peer);
}

int main(int argc, char **argv)
{
	int64_t unused = 0;

	require(argc <= 2, "usage: share [LIBRARY]");
	calibrate_clock();
	if (argc == 1) {
		native_calls();
		return 0;
	}
	load_library(argv[1]);
	heading("The owner's munmap, and one attachment");
	/* In a process of its own, which has opened no device when it first calls munmap(). */
	stop_other(start_other(munmaps, free_place(MIB), &unused));
	touches();
	return 0;
}
