// SPDX-License-Identifier: MIT
/* A module that is too old counts as missing, as does another file. A memfd stands in for the device. */
#include <linux/usrcache.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <usrcache/error.h>
#include <usrcache/peer.h>

#include "fixture.h"

#define RELEASE_1_1_0 2

static unsigned int interface_version;
static bool says_yes_to_all;

int __wrap_ioctl(int fd, unsigned long command, struct usrcache_ioc_info *info)
{
	if (says_yes_to_all)
		return 0;
	if (command != USRCACHE_IOC_INFO)
		abort();
	info->out_version = interface_version;
	info->out_open_id = interface_version == USRCACHE_INTERFACE_VERSION;
	info->out_rights = USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE;
	return 0;
}

long __real_syscall(long number, long a, long b, long c, long d, long e, long f);

/* On the machines that we support, a variadic call passes integers as a plain one does. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	int fd;

	if (number == SYS_ioctl)
		return __wrap_ioctl(a, b, (void *)c);
	if (number != SYS_openat || strcmp((const char *)b, USRCACHE_DEVICE) != 0)
		return __real_syscall(number, a, b, c, d, e, f);
	fd = memfd_create("device", MFD_CLOEXEC);
	return ftruncate(fd, PAGE) ?: fd;
}

TEST_F(cache, the_default_monitor_does_without_an_older_module)
{
	interface_version = RELEASE_1_1_0;
	self->attr.monitor = USRCACHE_MONITOR_AUTO;
	REMAKE();
	ASSERT_EQ(USRCACHE_MONITOR_NONE, STAT(monitor));
	TOUCH(0, 1, 0);
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST_F(cache, the_kernel_monitor_says_that_an_older_module_is_too_old)
{
	struct usrcache *cache;

	interface_version = RELEASE_1_1_0;
	self->attr.monitor = USRCACHE_MONITOR_KERNEL;
	ASSERT_EQ(-ENODEV, usrcache_create(&self->attr, &cache));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "too old"));
}

TEST_F(cache, a_file_that_says_yes_to_any_ioctl_is_not_taken_for_the_module)
{
	interface_version = USRCACHE_INTERFACE_VERSION;
	self->attr.monitor = USRCACHE_MONITOR_AUTO;
	REMAKE();
	ASSERT_EQ(USRCACHE_MONITOR_KERNEL, STAT(monitor));
	says_yes_to_all = true;
	TOUCH(0, 1, 0);
	EXPECT_EQ(0, fake_live(&self->fake));
}

TEST(a_peer_does_without_an_older_module)
{
	struct usrcache_peer_info info = { .size = sizeof(info) };
	struct usrcache_peer *peer;

	interface_version = RELEASE_1_1_0;
	ASSERT_EQ(0, usrcache_peer_create(NULL, &peer));
	ASSERT_EQ(0, usrcache_peer_query(peer, &info));
	EXPECT_EQ(USRCACHE_TRANSPORT_CMA, info.transport);
	usrcache_peer_destroy(peer);
}

TEST_HARNESS_MAIN
