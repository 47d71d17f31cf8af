// SPDX-License-Identifier: MIT
#include <fcntl.h>

#include "core/error.h"
#include "core/pages.h"
#include "watch/device.h"

/* How many descriptor numbers to try before giving up on reserving one. */
#define MAX_NUMBERS 64

/* What the counters of a lost open show. The module's never get this far. */
#define LOST_COUNT (1ULL << 63)

/*
 * A call that names only a watch or a token cannot tell our opens apart, and a process may have several
 * copies of this library. If the program closed one open's descriptor and a second open got
 * the number, the first would go on using it. So each open reserves its number, with a lock
 * on a byte of the device file. That lasts as long as the open, which its mapping keeps alive.
 */
static bool reserve_number(int fd)
{
	struct flock64 byte = {
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = (off64_t)getpid() << 32 | fd,
		.l_len = 1,
	};
	/* The second name is for 32-bit programs. glibc lacks it before 2.28. */
	int (*const control)(int fd, int command, ...) = sizeof(off_t) == sizeof(off64_t) ? fcntl : fcntl64;

	if (!control(fd, F_OFD_GETLK, &byte) && byte.l_type != F_UNLCK)
		return false;
	byte.l_type = F_RDLCK;
	control(fd, F_OFD_SETLK, &byte);
	return true;
}

/* Returns the descriptor, perhaps under a higher number. */
static int move_to_unreserved_number(int fd)
{
	for (int i = 0; i < MAX_NUMBERS && !reserve_number(fd); i++) {
		int higher = fcntl(fd, F_DUPFD_CLOEXEC, fd + 1);

		if (higher < 0)
			break;
		syscall(SYS_close, fd);
		fd = higher;
	}
	return fd;
}

static int set_up(struct usrc_device *device)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };
	void *page;

	/* Something else by that name, such as /dev/zero, would never report a death. */
	if (ioctl(device->fd, USRCACHE_IOC_INFO, &info))
		return -errno;
	device->version = info.out_version;
	device->open_id = info.out_open_id;
	if (device->version < USRCACHE_INTERFACE_VERSION)
		return USRC_MODULE_TOO_OLD;
	device->fd = move_to_unreserved_number(device->fd);
	page = (void *)unhooked(mmap, NULL, usrc_page_size(), PROT_READ, MAP_SHARED, device->fd, 0L);
	if (page == MAP_FAILED)
		return -errno;
	device->page = page;
	return 0;
}

int usrc_device_open(struct usrc_device *device)
{
	int err;

	*device = (struct usrc_device) {};
	device->fd = (int)syscall(SYS_openat, AT_FDCWD, USRCACHE_DEVICE,
				  O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (device->fd < 0)
		return -errno;
	err = set_up(device);
	if (err)
		syscall(SYS_close, device->fd);
	return err;
}

static bool leads_to_our_open(const struct usrc_device *device)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };

	return !syscall(SYS_ioctl, device->fd, USRCACHE_IOC_INFO, &info) && info.out_open_id == device->open_id;
}

/* In this order: once an open has been found lost, a newer one may take its number. */
static bool is_still_ours(const struct usrc_device *device)
{
	return leads_to_our_open(device) && !load_acquire(&device->lost);
}

void usrc_device_close(struct usrc_device *device)
{
	if (is_still_ours(device))
		syscall(SYS_close, device->fd);
	(void)unhooked(munmap, (void *)device->page, usrc_page_size());
	usrc_pages_free(device->gates, usrc_page_size());
}

int usrc_device_probe(void)
{
	struct usrc_device device;
	int err = usrc_device_open(&device);

	if (!err)
		usrc_device_close(&device);
	return err;
}

bool usrc_module_is_too_old(void)
{
	/* This file came with the release that has our interface. A new interface needs another sign. */
	return access(USRC_PARTS_FILE, F_OK) && usrc_device_probe() == USRC_MODULE_TOO_OLD;
}

int usrc_device_explain(int err)
{
	bool absent = err == -ENOENT || err == -ENODEV || err == -ENXIO;

	if (absent && access("/sys/module/usrcache", F_OK))
		usrc_set_error(err, "The usrcache module is not loaded: ask an admin to run 'modprobe usrcache'.");
	else if (absent)
		usrc_set_error(err, "The usrcache module is loaded, but %s is not accessible (%m): in a container, pass the device in.",
			       USRCACHE_DEVICE);
	else if (err == USRC_MODULE_TOO_OLD)
		usrc_set_error(err, "The loaded usrcache module is too old: ask an admin to load the one that came with this library, or a later one.");
	else if (err == -EACCES || err == -EPERM)
		usrc_set_error(err, "%s is not accessible (%m): ask an admin to give it mode 0666, and to allow it in the job's cgroup.",
			       USRCACHE_DEVICE);
	else
		usrc_set_error(err, "%s cannot be used (%m): check that it is the module's device, and the limits on open files and memory.",
			       USRCACHE_DEVICE);
	return -ENODEV;
}

/*
 * Swaps the module's page for one whose counters have moved, in one step, since other
 * threads read it with no lock. Unless a forked child has the descriptor, the open
 * then ends, with its pins and grants. If this fails, the
 * module's own counter moves at the next change.
 */
static void replace_page(const struct usrc_device *device)
{
	size_t size = usrc_page_size();
	struct usrcache_page *page = (void *)unhooked(mmap, NULL, size, PROT_READ | PROT_WRITE,
						      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (page == MAP_FAILED)
		return;
	page->changes = LOST_COUNT;
	page->revocations = LOST_COUNT;
	if (syscall(SYS_mremap, page, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, device->page) == -1)
		(void)unhooked(munmap, page, size);
}

bool usrc_device_is_open(struct usrc_device *device)
{
	if (likely(is_still_ours(device)))
		return true;
	if (!__atomic_exchange_n(&device->lost, true, __ATOMIC_SEQ_CST))
		replace_page(device);
	return false;
}

int usrc_device_call(struct usrc_device *device, unsigned long command, void *arg)
{
	if (!usrc_device_is_open(device))
		return -EBADF;
	return ioctl(device->fd, command, arg) ? -errno : 0;
}

int usrc_device_watch(struct usrc_device *device, struct usrcache_ioc_watch *arg)
{
	int err;

	arg->open_id = device->open_id;
	arg->out_id = 0;
	err = usrc_device_call_by_id(device, USRCACHE_IOC_WATCH, arg);
	if (err || likely(arg->out_id))
		return err;
	/* Some other file has the number, and says yes to any ioctl. This notes the loss. */
	usrc_device_is_open(device);
	return -EBADF;
}

void usrc_device_tally(struct usrc_device *device, unsigned int number)
{
	struct usrcache_ioc_tally tally = {
		.size = sizeof(tally),
		.flags = USRCACHE_TALLY_ADD,
		.number = number,
	};

	usrc_device_call(device, USRCACHE_IOC_TALLY, &tally);
}

int usrc_device_read(struct usrc_device *device, struct usrcache_death *deaths, int max)
{
	long bytes;

	if (!usrc_device_is_open(device))
		return -EBADF;
	bytes = syscall(SYS_read, device->fd, deaths, max * sizeof(*deaths));
	if (bytes < 0)
		return errno == EAGAIN ? 0 : -errno;
	return (int)(bytes / sizeof(*deaths));
}
