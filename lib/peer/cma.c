// SPDX-License-Identifier: MIT
/*
 * The transport with no module: cross-memory attach. A token says where the owner
 * keeps the terms of its export, and the peer reads those before and after each
 * step. They repeat the token, so a reused pid or record cannot pass for the owner.
 *
 * process_vm_readv() names a thread, not a process. A token has the owner's pid,
 * which names its main thread. Once that has exited, any other thread will do, and
 * the peer finds one in /proc. No thread is named in the token, since any of them
 * may exit first.
 *
 * Some system calls are made directly, because libc's wrappers are cancellation points.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "core/pages.h"
#include "peer/peer.h"

#define RIGHTS (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE)

/* The most that can still be moved after a revoke. */
#define STEP (4UL << 20)

/* How often one copy step lists the owner's threads, if each exits before it can be used. */
#define MAX_THREAD_SEARCHES 1000

/* The owner of a token, for the length of one copy. */
struct owner {
	const union token *token;
	pid_t tid;		/* the thread through which its memory is reached */
};

static unsigned int cma_rights(struct usrcache_peer *peer)
{
	(void)peer;
	return RIGHTS;
}

static int cma_export(struct usrcache_peer *peer, struct record *record)
{
	struct terms *terms = &record->terms;
	size_t lead = terms->addr % usrc_page_size();
	union token token = terms->token;

	(void)peer;
	if (terms->rights & ~RIGHTS && usrc_module_lacks("grants"))
		return usrc_explain_no_grants(-EOPNOTSUPP);
	if (terms->rights & ~RIGHTS)
		return usrc_fail(-EOPNOTSUPP, "USRCACHE_PEER_MAP and _ANY_USER need the module: load it, or do without them.");
	/* This does nothing, but fails at a hole. */
	if (syscall(SYS_msync, terms->addr - lead, terms->len + lead, MS_ASYNC))
		return usrc_peer_explain(-EFAULT);
	if (TEMP_FAILURE_RETRY(syscall(SYS_getrandom, token.secret, sizeof(token.secret), 0)) < 0)
		return usrc_fail(-errno, "No random bytes for a token (%m): allow getrandom().");

	token.pid = getpid();
	token.record = (uintptr_t)terms;
	terms->uid = geteuid();
	terms->token = token;
	return 0;
}

static int cma_revoke(struct usrcache_peer *peer, struct record *record)
{
	(void)peer;
	explicit_bzero(&record->terms.token, sizeof(record->terms.token));
	return 0;
}

static int yama_level(void)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
	char digit = '0';

	if (fd >= 0) {
		if (syscall(SYS_read, fd, &digit, 1) != 1)
			digit = '0';
		syscall(SYS_close, fd);
	}
	return digit - '0';
}

/* Not getpid(): our own main thread may have exited too. */
static pid_t own_tid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

/* The kernel says EPERM for all of these. */
static int explain_refusal(pid_t pid)
{
	char byte = 0, path[32];
	struct iovec own = { &byte, 1 };
	struct stat owner;
	int scope = yama_level();

	if (process_vm_readv(own_tid(), &own, 1, &own, 1, 0) < 0)
		return usrc_fail(-EPERM, "A seccomp filter or the kernel's configuration forbids process_vm_readv(): allow it, or load the usrcache module.");
	snprintf(path, sizeof(path), "/proc/%d", pid);
	if (!stat(path, &owner) && owner.st_uid != geteuid())
		return usrc_peer_explain(-EACCES);
	if (scope)
		return usrc_fail(-EPERM, "kernel.yama.ptrace_scope is %d, which forbids access to process %d: %s, or load the usrcache module.",
				 scope, pid, scope == 1 ? "have it call prctl(PR_SET_PTRACER)" :
							  "ask an admin to lower it");
	return usrc_fail(-EPERM, "Process %d is not dumpable, has other groups, capabilities or a user namespace, or a security module guards it: load the usrcache module.",
			 pid);
}

/* Returns how many bytes it moved, or a negative errno. */
static ssize_t move(pid_t tid, uint64_t remote, void *local, size_t len, bool write)
{
	const struct iovec here = { local, len }, there = { (void *)(uintptr_t)remote, len };
	typeof(process_vm_readv) *call = write ? process_vm_writev : process_vm_readv;
	ssize_t moved = call(tid, &here, 1, &there, 1, 0);

	/* Yama refuses a thread that exits during the call. Asked again, the kernel says ESRCH. */
	if (moved < 0 && errno == EPERM)
		moved = call(tid, &here, 1, &there, 1, 0);
	return moved < 0 ? -errno : moved;
}

static bool terms_match(const struct terms *terms, const union token *token)
{
	return !memcmp(terms->token.public.bytes, token->public.bytes, sizeof(*token));
}

/*
 * Sets @owner->tid to the first live thread in the open /proc/PID/task, or returns -ESRCH.
 * It reads the terms through that thread, to prove that it is the owner's.
 */
static int try_threads(struct owner *owner, int tasks)
{
	_Alignas(struct dirent64) char entries[1024];
	const struct dirent64 *entry;
	struct terms terms;
	ssize_t size, moved;

	while ((size = syscall(SYS_getdents64, tasks, entries, sizeof(entries))) > 0) {
		for (ssize_t at = 0; at < size; at += entry->d_reclen) {
			entry = (const struct dirent64 *)(entries + at);
			owner->tid = (pid_t)strtol(entry->d_name, NULL, 10);
			if (!owner->tid || owner->tid == owner->token->pid)
				continue;
			moved = move(owner->tid, owner->token->record, &terms, sizeof(terms), false);
			if (moved == sizeof(terms) && terms_match(&terms, owner->token))
				return 0;
			if (moved != -ESRCH)
				return moved >= 0 || moved == -EFAULT ? -ESTALE : (int)moved;
		}
	}
	return -ESRCH;
}

/*
 * Replaces @owner->tid, which has exited. Returns 0; -EAGAIN if the owner has threads,
 * but those that were listed have exited too; -ESRCH if it has none; or another errno.
 */
static int find_thread(struct owner *owner)
{
	struct stat status;
	char path[32];
	int tasks, err;

	snprintf(path, sizeof(path), "/proc/%d/task", owner->token->pid);
	tasks = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (tasks < 0)
		return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : -ESRCH;
	err = try_threads(owner, tasks);
	/* The folder has two links, one for the main thread, and one for each other thread. */
	if (err == -ESRCH && !fstat(tasks, &status) && status.st_nlink > 3)
		err = -EAGAIN;
	syscall(SYS_close, tasks);
	return err;
}

/* As move(), through whichever of the owner's threads is alive. */
static ssize_t move_owner(struct owner *owner, uint64_t remote, void *local, size_t len, bool write)
{
	ssize_t moved = move(owner->tid, remote, local, len, write);

	for (int i = 0; moved == -ESRCH && i < MAX_THREAD_SEARCHES; i++) {
		int err = find_thread(owner);

		if (!err)
			moved = move(owner->tid, remote, local, len, write);
		else if (err == -EAGAIN)
			sched_yield();
		else
			return err;
	}
	return moved;
}

static int explain_move(const struct owner *owner, ssize_t result)
{
	if (result == -EPERM || result == -EACCES || result == -ENOSYS)
		return explain_refusal(owner->tid);
	if (result == -ENOMEM || result == -EMFILE || result == -ENFILE)
		return usrc_peer_explain((int)result);
	return usrc_peer_explain(-ESTALE);
}

static int read_terms(struct owner *owner, struct terms *terms)
{
	ssize_t moved = move_owner(owner, owner->token->record, terms, sizeof(*terms), false);

	if (moved != sizeof(*terms))
		return explain_move(owner, moved);
	return terms_match(terms, owner->token) ? 0 : usrc_peer_explain(-ESTALE);
}

/* The kernel says EFAULT for either side, so try each by itself. */
static int explain_fault(struct owner *owner, uint64_t remote, void *local, bool write)
{
	char byte;

	if (move_owner(owner, remote, &byte, 1, false) != 1)
		return usrc_peer_explain(-ESTALE);
	if (write && move(own_tid(), (uintptr_t)local, &byte, 1, false) == 1)
		return usrc_fail(-EACCES, "The owner's memory is read-only: export only writable memory with USRCACHE_PEER_WRITE.");
	return usrc_peer_explain(-EFAULT);
}

static int cma_copy(struct usrcache_peer *peer, const struct usrcache_token *given, size_t offset,
		    void *buf, size_t len, bool write)
{
	const union token ours = { *given };
	struct owner owner = { .token = &ours, .tid = ours.pid };
	struct terms terms, again;
	int err = read_terms(&owner, &terms);

	(void)peer;
	if (err)
		return err;
	if (terms.uid != geteuid() ||
	    !(terms.rights & (write ? USRCACHE_PEER_WRITE : USRCACHE_PEER_READ)))
		return usrc_peer_explain(-EACCES);
	if (offset > terms.len || len > terms.len - offset)
		return usrc_peer_explain(-ERANGE);
	/* Half of these terms could be a later export's, if we read them across a revoke. */
	if (write)
		err = read_terms(&owner, &again);

	for (size_t done = 0; done < len && !err;) {
		uint64_t remote = terms.addr + offset + done;
		char *local = (char *)buf + done;
		ssize_t moved = move_owner(&owner, remote, local, min_size(len - done, STEP), write);

		if (moved == -EFAULT || !moved)
			return explain_fault(&owner, remote, local, write);
		if (moved < 0)
			return explain_move(&owner, moved);
		done += moved;
		err = read_terms(&owner, &again);
	}
	return err;
}

const struct transport usrc_cma_transport = {
	.id = USRCACHE_TRANSPORT_CMA,
	.format = TOKEN_CMA,
	.rights = cma_rights,
	.export = cma_export,
	.revoke = cma_revoke,
	.copy = cma_copy,
};
