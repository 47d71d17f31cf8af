// SPDX-License-Identifier: MIT
/* The transport through the module: a cached watch, and a grant for each export without a gate. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "peer/peer.h"

_Static_assert(SAME_VALUE(USRCACHE_PEER_READ, USRCACHE_GRANT_READ) &&
	       SAME_VALUE(USRCACHE_PEER_WRITE, USRCACHE_GRANT_WRITE) &&
	       SAME_VALUE(USRCACHE_PEER_MAP, USRCACHE_GRANT_MAP) &&
	       SAME_VALUE(USRCACHE_PEER_ANY_USER, USRCACHE_GRANT_ANY_USER),
	       "rights pass straight through");

/* A watch can die between our finding it and granting on it. */
#define MAX_ATTEMPTS 3

static inline int grant_call(struct usrcache_peer *peer, unsigned long command, void *arg)
{
	struct usrc_device *device = device_of(peer);

	return device ? usrc_device_call_by_id(device, command, arg) : -ENODEV;
}

static unsigned int kernel_rights(struct usrcache_peer *peer)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };

	return kernel_call(peer, USRCACHE_IOC_INFO, &info) ? 0 : info.out_rights;
}

/* It says no if it cannot tell, as in a container that has no /sys. */
bool usrc_module_lacks(const char *part)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, USRC_PARTS_FILE, O_RDONLY | O_CLOEXEC);
	char parts[64] = "";
	long length;

	if (fd < 0)
		return false;
	length = syscall(SYS_read, fd, parts, sizeof(parts) - 1);
	syscall(SYS_close, fd);
	return length > 0 && !strstr(parts, part);
}

int usrc_explain_no_grants(int err)
{
	return usrc_fail(err, "The loaded module was built without grants, so peers can only copy, by USRCACHE_TRANSPORT_CMA: for more, ask an admin for a module that has them.");
}

int usrc_kernel_open(struct usrcache_peer *peer, const struct usrcache_peer_attr *attr)
{
	struct usrcache **pins = &settings_of(peer)->pins;
	int err = usrc_pins_create("peer", attr->max_entries, attr->max_bytes, pins);

	if (err || kernel_rights(peer))
		return err;
	usrcache_destroy(*pins);
	*pins = NULL;
	if (usrc_module_lacks("grants"))
		return usrc_explain_no_grants(-ENODEV);
	return usrc_fail(-ENODEV, "The module has peer access turned off: ask an admin to set its peer_access parameter.");
}

int usrc_kernel_explain_watch(int err, const struct terms *terms)
{
	switch (err) {
	case -EINVAL:
		return usrc_fail(err, "The range reaches the end of the address space: pass a real buffer.");
	case -EACCES:
		return usrc_fail(err, "The range's protection forbids the rights asked (%#x): export read-only memory without USRCACHE_PEER_WRITE.",
				 terms->rights);
	case -EOPNOTSUPP:
		return usrc_fail(err, "The range is device memory, a peer's mapping, or a disk file to be written: copy it to ordinary memory first.");
	case -EAGAIN:
		return usrc_fail(err, "The range's pages keep being replaced: export it when no other thread is changing it.");
	case -EFBIG:
	case -EDQUOT:
	case -ENOSPC:
	case -EMLINK:
	case -ENOMEM:
		usrc_set_error(err, "Cannot pin %zu bytes (%m): revoke some exports, or raise the memlock limit (ulimit -l) or the module's max_* parameters.",
			       (size_t)terms->len);
		return -ENOMEM;
	default:
		return usrc_peer_explain(err);
	}
}

static int kernel_export(struct usrcache_peer *peer, struct record *record)
{
	struct usrcache *pins = settings_of(peer)->pins;
	struct terms *terms = &record->terms;
	struct usrcache_ioc_grant grant = {
		.size = sizeof(grant),
		.rights = terms->rights,
		.addr = terms->addr,
		.len = terms->len,
		.tag = terms->token.grant.tag,
	};
	bool write = terms->rights & USRCACHE_PEER_WRITE;
	int err = -ESTALE;

	if (!device_of(peer))
		return usrc_peer_explain(-ENODEV);
	for (int i = 0; i < MAX_ATTEMPTS && err == -ESTALE; i++) {
		uint64_t protections = usrc_protections(device_of(peer));

		err = usrc_pins_get(pins, (void *)(uintptr_t)terms->addr, terms->len, write, &record->pin);
		if (err)
			return usrc_kernel_explain_watch(err, terms);
		grant.id = usrc_pin_of(record->pin)->watch;
		err = grant_call(peer, USRCACHE_IOC_GRANT, &grant);
		if (!err) {
			/* The module has checked every page of the watch, so gates may serve again. */
			WRITE_ONCE(usrc_pin_of(record->pin)->gated.protections[write], protections);
			terms->token.grant = grant.out_token;
			return 0;
		}
		usrcache_put(pins, record->pin);
	}
	if (err == -EOPNOTSUPP)
		return usrc_peer_explain(err);
	return usrc_kernel_explain_watch(err == -ESTALE ? -EAGAIN : err, terms);
}

static int kernel_revoke(struct usrcache_peer *peer, struct record *record)
{
	struct usrcache_ioc_revoke revoke = {
		.size = sizeof(revoke),
		.token = record->terms.token.grant,
	};
	int err = grant_call(peer, USRCACHE_IOC_REVOKE, &revoke);

	usrcache_put(settings_of(peer)->pins, record->pin);
	/* Any other error means that the grant has ended already. */
	return err == -EBADF ? usrc_peer_explain(err) : 0;
}

static int kernel_copy(struct usrcache_peer *peer, const struct usrcache_token *token,
		       size_t offset, void *buf, size_t len, bool write)
{
	const union token ours = { *token };
	struct usrcache_ioc_copy copy = {
		.size = sizeof(copy),
		.flags = write ? USRCACHE_COPY_WRITE : 0,
		.token = ours.grant,
		.offset = offset,
		.addr = (uintptr_t)buf,
		.len = len,
	};
	int err = grant_call(peer, USRCACHE_IOC_COPY, &copy);

	return err ? usrc_peer_explain(err) : 0;
}

const struct transport usrc_kernel_transport = {
	.id = USRCACHE_TRANSPORT_KERNEL,
	.format = TOKEN_KERNEL,
	.features = USRCACHE_PEER_SEES_REPLACEMENT | USRCACHE_PEER_REVOKE_WAITS,
	.rights = kernel_rights,
	.export = kernel_export,
	.revoke = kernel_revoke,
	.copy = kernel_copy,
};
