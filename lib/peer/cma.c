// SPDX-License-Identifier: MIT
/*
 * The transport with no module: cross-memory attach. A token says where the owner
 * keeps the terms of its export, and the peer reads those before and after each
 * step. They repeat the token, so a reused pid or record cannot pass for the owner.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "core/pages.h"
#include "peer/peer.h"

#define RIGHTS (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE)

/* The most that can still be moved after a revoke. */
#define STEP (4UL << 20)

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
	if (terms->rights & ~RIGHTS)
		return usrc_fail(-EOPNOTSUPP, "USRCACHE_PEER_MAP and _ANY_USER need the module: load it, or do without them.");
	/* This does nothing, but fails at a hole. */
	if (syscall(SYS_msync, terms->addr - lead, terms->len + lead, MS_ASYNC))
		return usrc_peer_explain(-EFAULT);
	if (TEMP_FAILURE_RETRY(getrandom(token.secret, sizeof(token.secret), 0)) < 0)
		return usrc_fail(-errno, "No random bytes for a token (%m): allow getrandom().");

	token.pid = getpid();
	token.record = (uintptr_t)terms;
	terms->uid = geteuid();
	terms->token = token;
	return 0;
}

static void cma_revoke(struct usrcache_peer *peer, struct record *record)
{
	(void)peer;
	explicit_bzero(&record->terms.token, sizeof(record->terms.token));
}

static int yama_level(void)
{
	int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
	char digit = '0';

	if (fd >= 0) {
		if (read(fd, &digit, 1) != 1)
			digit = '0';
		close(fd);
	}
	return digit - '0';
}

/* The kernel says EPERM for all of these. */
static int explain_refusal(pid_t pid)
{
	char byte = 0, path[32];
	struct iovec own = { &byte, 1 };
	struct stat owner;
	int scope = yama_level();

	if (process_vm_readv(getpid(), &own, 1, &own, 1, 0) < 0)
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
static ssize_t move(pid_t pid, uint64_t remote, void *local, size_t len, bool write)
{
	const struct iovec here = { local, len }, there = { (void *)(uintptr_t)remote, len };
	ssize_t moved = (write ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0);

	return moved < 0 ? -errno : moved;
}

static int explain_move(pid_t pid, ssize_t result)
{
	if (result == -EPERM || result == -EACCES || result == -ENOSYS)
		return explain_refusal(pid);
	return usrc_peer_explain(result == -ENOMEM ? -ENOMEM : -ESTALE);
}

static int read_terms(const union token *token, struct terms *terms)
{
	ssize_t moved = move(token->pid, token->record, terms, sizeof(*terms), false);

	if (moved != sizeof(*terms))
		return explain_move(token->pid, moved);
	if (memcmp(terms->token.public.bytes, token->public.bytes, sizeof(*token)) != 0)
		return usrc_peer_explain(-ESTALE);
	return 0;
}

/* The kernel says EFAULT for either side, so try each by itself. */
static int explain_fault(pid_t pid, uint64_t remote, void *local, bool write)
{
	char byte;

	if (move(pid, remote, &byte, 1, false) != 1)
		return usrc_peer_explain(-ESTALE);
	if (write && move(getpid(), (uintptr_t)local, &byte, 1, false) == 1)
		return usrc_fail(-EACCES, "The owner's memory is read-only: export only writable memory with USRCACHE_PEER_WRITE.");
	return usrc_peer_explain(-EFAULT);
}

static int cma_copy(struct usrcache_peer *peer, const struct usrcache_token *given, size_t offset,
		    void *buf, size_t len, bool write)
{
	const union token ours = { *given }, *token = &ours;
	struct terms terms, again;
	int err = read_terms(token, &terms);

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
		err = read_terms(token, &again);

	for (size_t done = 0; done < len && !err;) {
		uint64_t remote = terms.addr + offset + done;
		char *local = (char *)buf + done;
		ssize_t moved = move(token->pid, remote, local, min_size(len - done, STEP), write);

		if (moved == -EFAULT || !moved)
			return explain_fault(token->pid, remote, local, write);
		if (moved < 0)
			return explain_move(token->pid, moved);
		done += moved;
		err = read_terms(token, &again);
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
