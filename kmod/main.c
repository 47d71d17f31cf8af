// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/usrcache, and the one place where its ioctls are checked and copied in.
 *
 * The module is in four folders, and each includes only those that come before it here:
 *
 *   core/	an open; an address space, with its notifier and its limits; the counters
 *   watch/	pinning a range, deciding whether it has changed, and reporting that
 *   grant/	bytes of a watch that peers may copy or map
 *   share/	addresses that peers may attach
 *
 * The files beside this one join them, and all may include compat.h. A build can leave out
 * the last folder, or the last two: see parts.h.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "core/charge.h"
#include "core/tally.h"
#include "file.h"
#include "parts.h"
#include "show.h"
#include "watch/lifetime.h"
#include "watch/read.h"

static int ioctl_info(const struct usrcache_call *call)
{
	struct usrcache_ioc_info *arg = call->arg;

	if (arg->flags)
		return -EINVAL;
	arg->out_version = USRCACHE_INTERFACE_VERSION;
	arg->out_max_watches = READ_ONCE(usrcache_max_watches);
	arg->out_max_overlap = READ_ONCE(usrcache_max_overlap);
	arg->out_rights = usrcache_rights_offered();
	arg->out_open_id = call->ctx->id;
	return usrcache_respond(call);
}

union ioctl_arg {
	struct usrcache_ioc_info info;
	struct usrcache_ioc_watch watch;
	struct usrcache_ioc_unwatch unwatch;
	struct usrcache_ioc_grant grant;
	struct usrcache_ioc_revoke revoke;
	struct usrcache_ioc_copy copy;
	struct usrcache_ioc_map map;
	struct usrcache_ioc_share share;
	struct usrcache_ioc_unshare unshare;
	struct usrcache_ioc_attach attach;
	struct usrcache_ioc_detach detach;
	struct usrcache_ioc_map_gates map_gates;
	struct usrcache_ioc_grant_gated grant_gated;
	struct usrcache_ioc_tally tally;
};

struct ioctl_op {
	int (*run)(const struct usrcache_call *call);
	u32 size;
	u32 first_size;
	bool any_mm;
};

/* @last is the last field that the struct had when it was first released. */
#define IOCTL_OP(cmd, member, last, ...)					\
	[_IOC_NR(cmd)] = {							\
		.size = sizeof_field(union ioctl_arg, member),			\
		.first_size = offsetofend(union ioctl_arg, member.last),	\
		.run = __VA_ARGS__						\
	}

static const struct ioctl_op ioctl_ops[] = {
	IOCTL_OP(USRCACHE_IOC_INFO, info, out_rights, ioctl_info, .any_mm = true),
	IOCTL_OP(USRCACHE_IOC_WATCH, watch, out_id, usrcache_ioctl_watch),
	IOCTL_OP(USRCACHE_IOC_UNWATCH, unwatch, id, usrcache_ioctl_unwatch),
	IOCTL_OP(USRCACHE_IOC_GRANT, grant, out_token, usrcache_ioctl_grant),
	IOCTL_OP(USRCACHE_IOC_REVOKE, revoke, token, usrcache_ioctl_revoke),
	IOCTL_OP(USRCACHE_IOC_COPY, copy, len, usrcache_ioctl_copy),
	IOCTL_OP(USRCACHE_IOC_MAP, map, out_len, usrcache_ioctl_map),
	IOCTL_OP(USRCACHE_IOC_SHARE, share, out_id, usrcache_ioctl_share),
	IOCTL_OP(USRCACHE_IOC_UNSHARE, unshare, id, usrcache_ioctl_unshare),
	IOCTL_OP(USRCACHE_IOC_ATTACH, attach, out_share_len, usrcache_ioctl_attach),
	IOCTL_OP(USRCACHE_IOC_DETACH, detach, tag, usrcache_ioctl_detach),
	IOCTL_OP(USRCACHE_IOC_MAP_GATES, map_gates, out_addr, usrcache_ioctl_map_gates),
	IOCTL_OP(USRCACHE_IOC_GRANT_GATED, grant_gated, out_token, usrcache_ioctl_grant_gated),
	IOCTL_OP(USRCACHE_IOC_TALLY, tally, out_count, usrcache_ioctl_tally),
};

/* These three are the most frequent calls, and a constant size skips the hardened copy's checks. */
static int copy_in(union ioctl_arg *arg, const struct ioctl_op *op, const void __user *user, u32 size)
{
	if (size == op->size) {
		if (size == sizeof(arg->copy))
			return copy_from_user(arg, user, sizeof(arg->copy)) ? -EFAULT : 0;
		if (size == sizeof(arg->watch))
			return copy_from_user(arg, user, sizeof(arg->watch)) ? -EFAULT : 0;
		if (size == sizeof(arg->unwatch))
			return copy_from_user(arg, user, sizeof(arg->unwatch)) ? -EFAULT : 0;
	}
	return copy_struct_from_user(arg, op->size, user, size);
}

static long usrcache_ioctl(struct file *file, unsigned int cmd, unsigned long user)
{
	union ioctl_arg arg;
	struct usrcache_call call = {
		.ctx = file->private_data,
		.arg = &arg,
		.user = (void __user *)user,
	};
	unsigned int nr = _IOC_NR(cmd);
	const struct ioctl_op *op;
	u32 size;
	int err;

	if (cmd != _IO(USRCACHE_IOC_TYPE, nr) || nr >= ARRAY_SIZE(ioctl_ops))
		return -ENOTTY;
	op = &ioctl_ops[array_index_nospec(nr, ARRAY_SIZE(ioctl_ops))];
	if (!op->any_mm && !usrcache_is_owner(call.ctx))
		return -EPERM;

	if (get_user(size, (u32 __user *)call.user))
		return -EFAULT;
	if (size < op->first_size)
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	err = copy_in(&arg, op, call.user, size);
	if (err)
		return err;
	call.size = min(size, op->size);
	return op->run(&call);
}

static const struct file_operations usrcache_fops = {
	.owner = THIS_MODULE,
	.open = usrcache_open,
	.release = usrcache_release,
	.read = usrcache_read,
	.poll = usrcache_poll,
	.mmap = usrcache_mmap,
	.unlocked_ioctl = usrcache_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.show_fdinfo = usrcache_show_fdinfo,
};

static struct miscdevice usrcache_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "usrcache",
	.fops = &usrcache_fops,
	.groups = usrcache_groups,
	.mode = 0666,
};

static int __init usrcache_init(void)
{
	int err;

	err = usrcache_context_init();
	if (err)
		return err;
	err = usrcache_watch_init();
	if (err)
		goto err_context;
	err = usrcache_share_init();
	if (err)
		goto err_watch;
	err = usrcache_reaper_init();
	if (err)
		goto err_share;
	err = misc_register(&usrcache_device);
	if (err)
		goto err_reaper;
	return 0;

err_reaper:
	usrcache_reaper_exit();
err_share:
	usrcache_share_exit();
err_watch:
	usrcache_watch_exit();
err_context:
	usrcache_context_exit();
	return err;
}
module_init(usrcache_init);

static void __exit usrcache_exit(void)
{
	misc_deregister(&usrcache_device);
	usrcache_context_exit();
	usrcache_gates_exit();
	usrcache_share_exit();
	usrcache_space_exit();
	usrcache_reaper_exit();
	usrcache_watch_exit();
}
module_exit(usrcache_exit);

MODULE_DESCRIPTION("Tells user space when pinned pages are replaced");
MODULE_LICENSE("GPL");
MODULE_VERSION("1.2.0");
MODULE_INFO(parts, USRCACHE_PARTS);
