// SPDX-License-Identifier: MIT
/* Presents the ledger to libfabric as an imported memory monitor. */
#include <pthread.h>
#include <stdlib.h>
#include <usrcache/fabric.h>

#include "core/error.h"
#include "ledger.h"
#include "support.h"

/* After ours, or they would define container_of() first. */
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

static pthread_mutex_t install_lock = PTHREAD_MUTEX_INITIALIZER;
static bool installed;	/* set under install_lock */
static bool started;	/* set under libfabric's lock; a child inherits it with the domains */

static int start(struct fid_mem_monitor *monitor)
{
	(void)monitor;
	WRITE_ONCE(started, true);
	usrc_ledger_open();
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
	(void)monitor;
	usrc_ledger_close();
	WRITE_ONCE(started, false);
}

/* An error does not fail the registration: libfabric uses it uncached. */
static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	(void)monitor;
	return usrc_ledger_admit(addr, len) ? 0 : -FI_EAGAIN;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	(void)monitor;
	usrc_ledger_dropped(addr, len);
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	(void)monitor;
	return usrc_ledger_vouch(addr, len);
}

static struct fi_ops_mem_monitor monitor_ops = {
	.size = sizeof(monitor_ops),
	.start = start,
	.stop = stop,
	.subscribe = subscribe,
	.unsubscribe = unsubscribe,
	.valid = valid,
};

static struct fid_mem_monitor our_monitor = {
	.fid.fclass = FI_CLASS_MEM_MONITOR,
	.export_ops = &monitor_ops,
};

static int import_monitor(void)
{
	int err = fi_import(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &our_monitor.fid, NULL);

	if (err == -FI_EBUSY)
		return usrc_fail(-EBUSY,
				 "libfabric has a monitor in use: call usrcache_fabric_install() before any domain is opened, and import no other.");
	if (err)
		return usrc_fail(err == -FI_ENOMEM ? -ENOMEM : -EOPNOTSUPP,
				 "libfabric refused the monitor (%s): set FI_LOG_LEVEL=warn to see why.",
				 fi_strerror(-err));
	return 0;
}

static int install(void)
{
	const char *chosen = getenv("FI_MR_CACHE_MONITOR");
	int err;

	if (chosen && *chosen)
		return usrc_fail(-EPERM,
				 "FI_MR_CACHE_MONITOR chooses '%s': unset it to use the usrcache module.",
				 chosen);
	err = usrc_ledger_create();
	if (err)
		return err;
	/* In this order: libfabric picks its default monitor as it initialises. */
	err = usrc_check_libfabric() ?: import_monitor();
	if (err)
		usrc_ledger_destroy();
	else
		store_release(&installed, true);
	return err;
}

int usrcache_fabric_install(void)
{
	int err, cancel;

	/* libfabric opens files as it initialises, and a thread cancelled there would keep the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&install_lock);
	err = installed ? 0 : install();
	pthread_mutex_unlock(&install_lock);
	pthread_setcancelstate(cancel, NULL);
	return err;
}

/* One byte finds the stale entries, and spares most of those that overlap them. */
static void purge(const void *addr)
{
	our_monitor.import_ops->notify(&our_monitor, addr, 1);
}

void usrcache_fabric_progress(void)
{
	if (load_acquire(&installed))
		usrc_ledger_purge_stale(purge);
}

/*
 * A debug build of libfabric asserts at exit that the import was closed. But with
 * a domain still open, another thread or a later destructor may yet need us.
 */
static __attribute__((__destructor__)) void close_import(void)
{
	if (load_acquire(&installed) && !READ_ONCE(started))
		fi_close(&our_monitor.fid);
}
