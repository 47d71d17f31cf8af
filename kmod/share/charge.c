// SPDX-License-Identifier: GPL-2.0-only
/* Charging attachments against the limit of the address space that they map. */
#include <linux/moduleparam.h>

#include "share/charge.h"

static unsigned int max_attachments = 1 << 18;
module_param(max_attachments, uint, 0644);
MODULE_PARM_DESC(max_attachments, "Attachments to the shares of one address space (default 262144)");

/**
 * usrcache_charge_attachment() - Charge an attachment, which is work in the owner's notifier
 * @space: The owner's address space.
 *
 * Return: 0, or -EMLINK if it has max_attachments already.
 */
int usrcache_charge_attachment(struct usrcache_space *space)
{
	if (atomic_long_inc_return(&space->nr_attachments) <= READ_ONCE(max_attachments))
		return 0;
	usrcache_uncharge_attachment(space);
	return -EMLINK;
}

/**
 * usrcache_uncharge_attachment() - Give back the charge for an attachment
 * @space: The owner's address space.
 */
void usrcache_uncharge_attachment(struct usrcache_space *space)
{
	atomic_long_dec(&space->nr_attachments);
}
