/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the files at the top use of grants and shares, and what stands in for those when
 * the build leaves them out. No file in a folder depends on the build's options.
 */
#ifndef USRCACHE_PARTS_H
#define USRCACHE_PARTS_H

/* Kbuild writes this. */
#include "options.h"

#include "core/context.h"

static inline int usrcache_ioctl_left_out(const struct usrcache_call *call)
{
	return -EOPNOTSUPP;
}

#ifdef CONFIG_USRCACHE_GRANTS
#include "grant/copy.h"
#include "grant/gate.h"
#include "grant/gated.h"
#include "grant/grant.h"
#include "grant/window.h"
#else
#define usrcache_ioctl_grant usrcache_ioctl_left_out
#define usrcache_ioctl_revoke usrcache_ioctl_left_out
#define usrcache_ioctl_copy usrcache_ioctl_left_out
#define usrcache_ioctl_map usrcache_ioctl_left_out
#define usrcache_ioctl_map_gates usrcache_ioctl_left_out
#define usrcache_ioctl_grant_gated usrcache_ioctl_left_out

static inline u32 usrcache_rights_offered(void) { return 0; }
static inline unsigned int usrcache_gates_count(const struct usrcache_context *ctx) { return 0; }
static inline s64 usrcache_gates_count_all(void) { return 0; }
static inline void usrcache_gates_destroy(struct usrcache_context *ctx) {}
static inline void usrcache_gates_exit(void) {}
#endif

#ifdef CONFIG_USRCACHE_SHARES
#include "share/attachment.h"
#include "share/reaper.h"
#include "share/share.h"
#include "share/sharing.h"
#else
#define usrcache_ioctl_share usrcache_ioctl_left_out
#define usrcache_ioctl_unshare usrcache_ioctl_left_out
#define usrcache_ioctl_attach usrcache_ioctl_left_out
#define usrcache_ioctl_detach usrcache_ioctl_left_out

static inline int usrcache_share_init(void) { return 0; }
static inline void usrcache_share_exit(void) {}
static inline int usrcache_reaper_init(void) { return 0; }
static inline void usrcache_reaper_exit(void) {}
static inline void usrcache_shares_remove(struct usrcache_context *ctx) {}
#endif

#endif
