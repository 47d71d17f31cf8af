// SPDX-License-Identifier: GPL-2.0-only
/* What the kernel does to an owner unasked: moving its pages, and reaping it. */
#include <sys/ptrace.h>
#include <time.h>

#include "helpers/memory.h"
#include "nodes.h"
#include "share_fixture.h"

static long huge_pages_scanned(void)
{
	return read_field("/proc/vmstat", "numa_huge_pte_updates ");
}

/*
 * The peer maps the page between the scan and the move, of which old kernels tell no notifier.
 * There the peer must take the scan's fault itself, which moves nothing. So after three scans,
 * when the page would have moved if the peer had not, the owner goes first.
 */
TEST_F(share, huge_page_that_numa_balancing_moves_stays_in_step)
{
	time_t deadline = time(NULL) + 300;
	struct memory thp = { };
	long scanned = huge_pages_scanned();
	int byte = 1;

	if (read_number("/proc/sys/kernel/numa_balancing") < 1 || !run_on_node(self->reader, 1) ||
	    !run_on_node(0, 0))
		SKIP(return, "needs NUMA balancing");
	thp_memory(&thp);
	if (thp.missing)
		SKIP(return, "needs %s", thp.missing);
	ASSERT_EQ(0, node_of(thp.addr));

	must(run_on_node(0, 1));
	do {
		ASSERT_LT(time(NULL), deadline);
		compute_for_a_while();
		if (huge_pages_scanned() <= scanned + 3)
			ASSERT_EQ(byte, PEER_LOADS(thp.addr));
		byte = byte % 100 + 1;
		thp.addr[0] = (char)byte;
		ASSERT_EQ(byte, PEER_LOADS(thp.addr));
	} while (node_of(thp.addr) != 1);
}

static void be_owner(bool unshares)
{
	struct usrcache_token token;
	struct usrcache_peer *peer;
	void *view;

	must(!usrcache_peer_create(NULL, &peer));
	must(!usrcache_peer_share(peer, NULL, USRCACHE_PEER_SHARE_ALL, READ_WRITE, &token));
	/* An attachment outlives its share. */
	must(!usrcache_peer_attach(peer, &token, (uintptr_t)&token, 1, &view));
	must(!unshares || !usrcache_peer_unshare(peer, &token));
	must(!ptrace(PTRACE_TRACEME, 0, 0, 0));
	raise(SIGSTOP);
	_exit(1);
}

/* Gives an owner that has been killed, and is held with all its memory at the start of its exit. */
static pid_t dying_owner(bool unshares)
{
	pid_t pid = fork();

	if (!pid)
		be_owner(unshares);
	must(WIFSTOPPED(wait_for(pid)) && !ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXIT));
	must(!kill(pid, SIGKILL) && wait_for(pid) >> 16 == PTRACE_EVENT_EXIT);
	return pid;
}

/* This is what the OOM reaper does. */
static int reap(pid_t pid)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	int err = syscall(SYS_process_mrelease, pidfd, 0) ? -errno : 0;

	close(pidfd);
	return err;
}

TEST(owner_is_reaped_only_once_it_has_no_share)
{
	if (reap(getpid()) == -ENOSYS)
		SKIP(return, "needs process_mrelease");

	for (int unshares = 0; unshares < 2; unshares++) {
		pid_t pid = dying_owner(unshares);

		EXPECT_TRUE(unshares ? eventually(!reap(pid)) : reap(pid) == -EAGAIN);
		must(!ptrace(PTRACE_DETACH, pid, 0, 0));
		EXPECT_EQ(SIGKILL, wait_for(pid));
	}
}

TEST_HARNESS_MAIN
