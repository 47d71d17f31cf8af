// SPDX-License-Identifier: GPL-2.0-only
/* The cache over the loaded module, with callbacks that count and misbehave. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/dice.h"
#include "tests/fake.h"
#include "helpers/harness.h"
#include "helpers/memory.h"

#define LEN (4 * PAGE)

FIXTURE(monitor) {
	struct fake fake;
	struct usrcache_attr attr;
	struct usrcache *cache;
	char *buffer;
};

FIXTURE_SETUP(monitor)
{
	self->attr = fake_attr(&self->fake);
	self->attr.monitor = USRCACHE_MONITOR_KERNEL;
	ASSERT_EQ(0, usrcache_create(&self->attr, &self->cache));
	self->fake.cache = self->cache;
	self->buffer = map_anon(NULL, LEN);
}

FIXTURE_TEARDOWN(monitor)
{
	EXPECT_EQ(0, usrcache_destroy(self->cache));
	EXPECT_EQ(0, fake_live(&self->fake));
}

#define STAT(name) (stats_of(self->cache).name)

/* Caches @count buffers of one page each. */
static char *cache_pages(struct usrcache *cache, size_t count)
{
	char *pages = map_anon(NULL, count * PAGE);

	for (size_t i = 0; i < count; i++)
		must(!touch(cache, pages + i * PAGE, PAGE, USRCACHE_LOCAL_WRITE));
	return pages;
}

static void hit_under_strict_seccomp(struct usrcache *cache)
{
	char *pages = cache_pages(cache, 100);
	int err = 0;

	/* Any call but read, write and exit kills us, and read finds no descriptor. */
	must(!syscall(SYS_close_range, 3, ~0U, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (size_t i = 0; i < 1000; i++)
		err |= touch(cache, pages + i % 100 * PAGE + i, 8, 0);
	syscall(SYS_exit, err || stats_of(cache).hits != 1000);
}

TEST_F(monitor, hits_make_no_system_call)
{
	EXPECT_EQ(0, in_child(hit_under_strict_seccomp(self->cache)));
}

TEST_F(monitor, nobody_collects_100000_deaths)
{
	const size_t count = number_from_env("USRCACHE_TEST_DEATHS", 100000);
	char *pages;

	if (!may_pin(count * PAGE))
		SKIP(return, "needs a memlock limit of %zu MiB", (count * PAGE >> 20) + 1);
	pages = cache_pages(self->cache, count);
	ASSERT_EQ(count, STAT(entries));
	for (size_t i = 0; i < count; i++)
		must(!munmap(pages + i * PAGE, PAGE));

	EXPECT_FALSE(is_cached(self->cache, pages + (count - 1) * PAGE, PAGE, 0));
	EXPECT_GT(100, self->fake.deregs);
	EXPECT_EQ(count, STAT(invalidations));
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(count, self->fake.deregs);
}

TEST_F(monitor, hits_alone_give_freed_memory_back)
{
	ASSERT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	must(!munmap(cache_pages(self->cache, 300), 300 * PAGE));
	for (int i = 0; i < 300; i++)
		ASSERT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(monitor, last_put_notices_a_death)
{
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	must(!munmap(self->buffer, PAGE));
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, self->fake.deregs);
}

TEST_F(monitor, quiet_program_polls)
{
	struct pollfd wait = { .events = POLLIN };
	char *pages = cache_pages(self->cache, 100);

	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	EXPECT_EQ(0, poll(&wait, 1, 0));
	must(!madvise(pages, 100 * PAGE, MADV_DONTNEED));
	EXPECT_EQ(1, poll(&wait, 1, 0));

	/* This takes every death from the module, and leaves most to be deregistered. */
	EXPECT_FALSE(is_cached(self->cache, pages, PAGE, 0));
	EXPECT_EQ(1, poll(&wait, 1, 0));
	EXPECT_EQ(0, usrcache_progress(self->cache));
	EXPECT_EQ(0, fake_live(&self->fake));
	EXPECT_EQ(0, poll(&wait, 1, 0));
}

static int replace_request(struct fake *fake, const struct usrcache_request *what)
{
	if (fake->calls < (long)fake->arg)
		map_anon(what->addr, PAGE);
	return 0;
}

TEST_F(monitor, pages_replaced_during_the_registration)
{
	const struct usrcache_reg *reg;

	self->fake.on_reg = replace_request;
	self->fake.arg = (void *)1;
	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	EXPECT_EQ(2, self->fake.regs);
	EXPECT_EQ(self->fake.newest, reg->handle);
	usrcache_put(self->cache, reg);
	EXPECT_EQ(1, STAT(entries));

	self->fake.arg = (void *)1000;
	EXPECT_EQ(0, touch(self->cache, map_anon(NULL, LEN), LEN, 0));
	EXPECT_EQ(1, STAT(uncached));
	EXPECT_EQ(1, fake_live(&self->fake));
}

struct heap {
	char *pages;
	size_t left;
};

/* As an allocator would: it frees other cached memory, and at times tells the cache too. */
static void release_another(struct fake *fake)
{
	struct heap *heap = fake->arg;
	char *page;

	if (!heap->left)
		return;
	page = map_anon(heap->pages + --heap->left * PAGE, PAGE);
	must(heap->left % 2 || !usrcache_invalidate(fake->cache, page, PAGE));
	must(!is_cached(fake->cache, page, PAGE, 0));
}

static int release_in_reg(struct fake *fake, const struct usrcache_request *what)
{
	release_another(fake);
	return 0;
}

static void release_in_dereg(struct fake *fake, struct fake_region *region)
{
	release_another(fake);
}

TEST_F(monitor, callbacks_unmap_cached_memory)
{
	struct heap heap = { cache_pages(self->cache, 40), 40 };

	self->fake.arg = &heap;
	self->fake.on_reg = release_in_reg;
	self->fake.on_dereg = release_in_dereg;
	EXPECT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	self->fake.on_dereg = NULL;
	EXPECT_EQ(40, STAT(invalidations));
	EXPECT_EQ(1, fake_live(&self->fake));
}

TEST_F(monitor, what_cannot_be_watched_is_uncached)
{
	struct memory m = {};

	ASSERT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	EXPECT_EQ(0, touch(self->cache, (void *)dev_map(dev_open()), PAGE, 0));
	limit_memlock(2 * LEN);
	EXPECT_EQ(0, touch(self->cache, map_anon(NULL, 3 * LEN), 3 * LEN, 0));
	EXPECT_EQ(2, STAT(uncached));
	EXPECT_EQ(1, fake_live(&self->fake));

	disk_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	EXPECT_EQ(0, touch(self->cache, m.addr, PAGE, USRCACHE_LOCAL_WRITE));
	EXPECT_EQ(3, STAT(uncached));
}

static bool child_starts_afresh(struct usrcache *cache, struct fake *fake, char *buffer)
{
	if (is_cached(cache, buffer, LEN, 0) || touch(cache, buffer, LEN, 0) ||
	    !is_cached(cache, buffer, LEN, 0))
		return false;
	map_anon(buffer, LEN);
	return !is_cached(cache, buffer, LEN, 0) && !usrcache_destroy(cache) && fake->deregs == 1;
}

TEST_F(monitor, child_has_a_monitor_of_its_own)
{
	const struct usrcache_reg *reg;

	ASSERT_EQ(0, usrcache_get(self->cache, self->buffer, LEN, 0, &reg));
	EXPECT_EQ(0, in_child(_exit(!child_starts_afresh(self->cache, &self->fake, self->buffer))));
	usrcache_put(self->cache, reg);
	EXPECT_TRUE(is_cached(self->cache, self->buffer, LEN, 0));
	map_anon(self->buffer, LEN);
	EXPECT_FALSE(is_cached(self->cache, self->buffer, LEN, 0));
}

TEST_F(monitor, closed_descriptor_ends_caching)
{
	ASSERT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	must(!syscall(SYS_close_range, 3, ~0U, 0));
	map_anon(self->buffer, LEN);
	EXPECT_FALSE(is_cached(self->cache, self->buffer, LEN, 0));
	EXPECT_EQ(0, touch(self->cache, self->buffer, LEN, 0));
	EXPECT_EQ(USRCACHE_MONITOR_NONE, STAT(monitor));
}

static void expect_no_module(struct __test_metadata *_metadata, struct usrcache_attr attr,
			     const char *words)
{
	struct usrcache *cache;

	EXPECT_EQ(-ENODEV, usrcache_create(&attr, &cache));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), words))
		TH_LOG("%s", usrcache_last_error());
	attr.monitor = USRCACHE_MONITOR_AUTO;
	ASSERT_EQ(0, usrcache_create(&attr, &cache));
	EXPECT_EQ(0, touch(cache, &attr, 1, 0));
	EXPECT_EQ(1, stats_of(cache).uncached);
	EXPECT_EQ(0, usrcache_destroy(cache));
}

TEST_F(monitor, says_why_there_is_no_device)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
		SKIP(return, "needs user namespaces");
	must(!mount(USRCACHE_DEVICE, USRCACHE_DEVICE, NULL, MS_BIND, NULL));
	must(!mount(NULL, USRCACHE_DEVICE, NULL, MS_BIND | MS_REMOUNT | MS_NODEV | MS_NOSUID, NULL));
	expect_no_module(_metadata, self->attr, "is not accessible (Permission denied)");
	must(!mount("/dev/zero", USRCACHE_DEVICE, NULL, MS_BIND, NULL));
	expect_no_module(_metadata, self->attr, "check that it is the module's device");
	must(!mount("none", "/dev", "tmpfs", 0, NULL));
	expect_no_module(_metadata, self->attr, "pass the device in");
	must(!mount("none", "/sys/module", "tmpfs", 0, NULL));
	expect_no_module(_metadata, self->attr, "not loaded");
}

struct plugin {
	void *library;
	struct usrcache_attr attr;
	pthread_barrier_t barrier;
	int err;
};

#define LOOK_UP(plugin, name) ((__typeof__(&name))dlsym((plugin)->library, #name))

static void *use_plugin(void *arg)
{
	struct plugin *plugin = arg;
	const struct usrcache_reg *reg;
	struct usrcache *cache;

	must(!LOOK_UP(plugin, usrcache_create)(&plugin->attr, &cache));
	for (int i = 0; i < 3; i++) {
		must(!LOOK_UP(plugin, usrcache_get)(cache, plugin, 1, 0, &reg));
		LOOK_UP(plugin, usrcache_put)(cache, reg);
	}
	plugin->err = LOOK_UP(plugin, usrcache_destroy)(cache);
	pthread_barrier_wait(&plugin->barrier);
	pthread_barrier_wait(&plugin->barrier);
	return NULL;
}

TEST_F(monitor, dlclose_before_a_thread_ends)
{
	struct plugin plugin = { dlopen("$ORIGIN/libusrcache.so.1", RTLD_NOW), self->attr, {}, -1 };
	pthread_t thread;

	ASSERT_NE(NULL, plugin.library);
	must(!pthread_barrier_init(&plugin.barrier, NULL, 2));
	must(!pthread_create(&thread, NULL, use_plugin, &plugin));
	pthread_barrier_wait(&plugin.barrier);
	EXPECT_EQ(0, dlclose(plugin.library));
	pthread_barrier_wait(&plugin.barrier);
	pthread_join(thread, NULL);
	EXPECT_EQ(0, plugin.err);
	EXPECT_EQ(1, self->fake.regs);
}

TEST_HARNESS_MAIN
