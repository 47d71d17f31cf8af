/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_FABRIC_H
#define USRCACHE_FABRIC_H

#include <usrcache/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: A memory monitor for libfabric
 *
 * libfabric keeps registrations in a cache of its own, and relies on a monitor
 * to know which are still good. This monitor asks the usrcache module, so it
 * also sees raw system calls, truncation and other processes. The program goes
 * on using fi_mr_reg() and fi_close().
 *
 * Only a watch that is older than a registration can vouch for it. So the first
 * registration of a range starts a watch and is not cached, that thread's second
 * is cached, and later ones, of any part of it, are hits. A range here is an exact address
 * and length. Another thread may need two uses of its own. A range that cannot be watched
 * is never cached. libfabric asks the monitor before each hit, which takes no system call
 * unless an event is pending.
 *
 * These limits apply:
 *
 *  - At most 16,384 ranges are watched, within USRCACHE_MAX_ENTRIES and USRCACHE_MAX_BYTES,
 *    which the process's caches share. The least recently used goes first, and then counts
 *    as stale. FI_MR_CACHE_MAX_COUNT and FI_MR_CACHE_MAX_SIZE apply as well.
 *  - At most 65,536 ranges are remembered, watched or stale. Beyond that, new ones go
 *    uncached until usrcache_fabric_progress().
 *  - A watch pins its pages, even under on-demand paging (FI_VERBS_USE_ODP).
 *  - Watches end when another part of usrcache is short of room, and those in private memory
 *    end at fork(). libfabric then registers their ranges again. Its own registrations stay
 *    pinned during the fork, as they do under its own monitors.
 *  - fi_mr_reg() may overwrite the thread's usrcache_last_error().
 *  - USRCACHE_STATS counts the watches, and not libfabric's hits.
 *
 * A child that is forked while a domain is open caches nothing until it has
 * closed all of its domains.
 *
 * Both calls are thread-safe. Do not make them from inside libfabric, as in a
 * logging callback, or from inside an allocator.
 */

/**
 * usrcache_fabric_install() - Make the module libfabric's memory monitor
 *
 * Call it before the first domain is opened. It initialises libfabric, which
 * then reads its environment variables. The monitor stays until the process
 * ends, and further calls do nothing. It does not reach a provider that is built
 * as a library of its own, or that leaves caching to another library.
 *
 * After a failure libfabric keeps the monitor that it had, and
 * usrcache_last_error() names the cause.
 *
 * Return: 0; -ENODEV if the module cannot be had; -EBUSY if a domain with a cache
 * is open, or another monitor has been imported; -EPERM if FI_MR_CACHE_MONITOR
 * chooses a monitor; -EOPNOTSUPP if libfabric is older than 1.17, refuses the
 * import, or offers a provider that cannot work with this monitor;
 * -EINVAL for a bad environment variable; -ENOMEM.
 */
int usrcache_fabric_install(void);

/**
 * usrcache_fabric_progress() - Have libfabric drop its stale registrations
 *
 * No stale registration is used, with or without this call. But libfabric keeps
 * one, and its old pages, until it looks it up or evicts it, and until then no
 * domain can cache that range again, because libfabric does not say which domain is
 * asking. Before 2.1 it does not report evictions either, so a range that was evicted
 * and then freed can stay uncached until the last domain closes. A program that frees
 * many buffers should call this now and then.
 *
 * Each domain deregisters what it dropped at its next lookup. While no event is
 * pending the call makes no system call. With no monitor installed it does nothing.
 */
void usrcache_fabric_progress(void);

#ifdef __cplusplus
}
#endif

#endif
