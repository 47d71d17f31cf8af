// SPDX-License-Identifier: MIT
#include <fcntl.h>

#include "core/error.h"
#include "core/pages.h"
#include "monitor/monitor.h"

int usrc_monitor_open(struct usrc_monitor *monitor)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };
	void *page;
	int err;

	monitor->fd = (int)syscall(SYS_openat, AT_FDCWD, USRCACHE_DEVICE,
				   O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (monitor->fd < 0)
		return -errno;
	/* Something else by that name, such as /dev/zero, would never report a death. */
	err = usrc_monitor_call(monitor, USRCACHE_IOC_INFO, &info);
	if (!err) {
		page = (void *)unhooked(mmap, NULL, usrc_page_size(), PROT_READ, MAP_SHARED,
					monitor->fd, 0L);
		if (page != MAP_FAILED) {
			monitor->page = page;
			return 0;
		}
		err = -errno;
	}
	syscall(SYS_close, monitor->fd);
	return err;
}

void usrc_monitor_close(struct usrc_monitor *monitor)
{
	if (!monitor->page)
		return;
	(void)unhooked(munmap, (void *)monitor->page, usrc_page_size());
	syscall(SYS_close, monitor->fd);
	monitor->page = NULL;
}

int usrc_monitor_explain(int err)
{
	bool absent = err == -ENOENT || err == -ENODEV || err == -ENXIO;

	if (absent && access("/sys/module/usrcache", F_OK))
		usrc_set_error(err, "The usrcache module is not loaded: ask an admin to run 'modprobe usrcache'.");
	else if (absent)
		usrc_set_error(err, "The usrcache module is loaded, but %s is not accessible (%m): in a container, pass the device in.",
			       USRCACHE_DEVICE);
	else if (err == -EACCES || err == -EPERM)
		usrc_set_error(err, "%s is not accessible (%m): ask an admin to give it mode 0666, and to allow it in the job's cgroup.",
			       USRCACHE_DEVICE);
	else
		usrc_set_error(err, "%s cannot be used (%m): check that it is the module's device, and the limits on open files and memory.",
			       USRCACHE_DEVICE);
	return -ENODEV;
}

int usrc_monitor_watch(const struct usrc_monitor *monitor, uintptr_t addr, size_t len, bool write,
		       uint64_t cookie, uint64_t *id)
{
	struct usrcache_ioc_watch watch = {
		.size = sizeof(watch),
		.flags = write ? USRCACHE_WATCH_WRITE : 0,
		.addr = addr,
		.len = len,
		.cookie = cookie,
	};
	int err = usrc_monitor_call(monitor, USRCACHE_IOC_WATCH, &watch);

	if (!err)
		*id = watch.out_id;
	return err;
}

void usrc_monitor_unwatch(const struct usrc_monitor *monitor, uint64_t id)
{
	struct usrcache_ioc_unwatch unwatch = { .size = sizeof(unwatch), .id = id };

	/* It fails only if a read has just reported the watch, which is as good. */
	usrc_monitor_call(monitor, USRCACHE_IOC_UNWATCH, &unwatch);
}

int usrc_monitor_read(const struct usrc_monitor *monitor, struct usrcache_death *deaths, int max)
{
	long bytes = syscall(SYS_read, monitor->fd, deaths, max * sizeof(*deaths));

	if (bytes < 0)
		return errno == EAGAIN ? 0 : -errno;
	/* The device has no end of file: the program has closed our descriptor. */
	return bytes && !(bytes % sizeof(*deaths)) ? (int)(bytes / sizeof(*deaths)) : -EBADF;
}
