// SPDX-License-Identifier: MIT
/* Evict, flush, the eager mode, forced destroy, and the environment. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

#include "fixture.h"

TEST_F(cache, evict_takes_the_oldest_idle)
{
	const struct usrcache_reg *held;
	size_t evicted;

	GET(0, 1, &held);
	for (int i = 1; i < 6; i++)
		TOUCH(i, 1, 0);
	EXPECT_EQ(0, usrcache_evict(self->cache, 2, &evicted));
	EXPECT_EQ(2, evicted);
	EXPECT_EQ(2, self->fake.deregs);
	EXPECT_FALSE(CACHED(1, 1, 0) || CACHED(2, 1, 0));
	EXPECT_EQ(0, usrcache_evict(self->cache, SIZE_MAX, &evicted));
	EXPECT_EQ(3, evicted);
	EXPECT_TRUE(CACHED(0, 1, 0));
	usrcache_put(self->cache, held);
}

TEST_F(cache, flush_spares_holders)
{
	const struct usrcache_reg *held;

	GET(0, 1, &held);
	TOUCH(1, 1, 0);
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, self->fake.deregs);
	EXPECT_FALSE(CACHED(0, 1, 0));
	EXPECT_EQ(0, usrcache_check(self->cache, held));
	usrcache_put(self->cache, held);
	EXPECT_EQ(2, self->fake.deregs);
}

TEST_F(cache, eager_shares_only_while_held)
{
	const struct usrcache_reg *held;

	self->attr.flags = USRCACHE_EAGER;
	REMAKE();
	GET(0, 2, &held);
	TOUCH(1, 1, 0);
	EXPECT_EQ(1, self->fake.regs);
	EXPECT_EQ(0, self->fake.deregs);
	usrcache_put(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);
}

TEST_F(cache, put_evict_acts_only_on_the_last_reference)
{
	const struct usrcache_reg *held;

	GET(0, 1, &held);
	usrcache_hold(self->cache, held);
	usrcache_put_evict(self->cache, held);
	EXPECT_TRUE(CACHED(0, 1, 0));
	usrcache_put_evict(self->cache, held);
	EXPECT_EQ(1, self->fake.deregs);
}

TEST_F(cache, forced_destroy)
{
	const struct usrcache_reg *live, *dead;

	GET(0, 1, &live);
	GET(1, 1, &dead);
	TOUCH(2, 1, 0);
	usrcache_invalidate(self->cache, AT(1), 1);
	EXPECT_EQ(-EBUSY, usrcache_destroy_ex(self->cache, USRCACHE_DESTROY_FORGET));
	EXPECT_TRUE(CACHED(2, 1, 0));
	EXPECT_EQ(0, usrcache_destroy_ex(self->cache, USRCACHE_DESTROY_FORCE));
	EXPECT_EQ(3, self->fake.deregs);

	ASSERT_EQ(0, usrcache_create(&self->attr, &self->cache));
	GET(0, 1, &live);
	TOUCH(1, 1, 0);
	EXPECT_EQ(0, usrcache_destroy_ex(self->cache,
					 USRCACHE_DESTROY_FORCE | USRCACHE_DESTROY_FORGET));
	EXPECT_EQ(3, self->fake.deregs);
	self->fake.regs -= 2;
	self->cache = NULL;
}

TEST_F(cache, descriptor_shows_a_backlog)
{
	struct pollfd wait = { .events = POLLIN };

	TOUCH(0, 1, 0);
	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	EXPECT_EQ(0, poll(&wait, 1, 0));
	usrcache_invalidate(self->cache, AT(0), 1);
	EXPECT_EQ(1, poll(&wait, 1, 0));
	usrcache_progress(self->cache);
	EXPECT_EQ(0, poll(&wait, 1, 0));
	REMAKE();
	EXPECT_EQ(-1, fcntl(wait.fd, F_GETFD));
}

TEST_F(cache, sizes_in_the_environment)
{
	static const struct {
		const char *text;
		size_t bytes;
	} sizes[] = {
		{ "512M", 512UL << 20 }, { "1GiB", 1UL << 30 }, { "512 mb", 512UL << 20 },
		{ " 4k ", 4096 }, { "2Ti", 2UL << 40 }, { "010", 10 }, { "77 B", 77 },
		{ "Unlimited", SIZE_MAX }, { "0", 0 },
	};

	self->attr.max_bytes = 0;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		setenv("USRCACHE_MAX_BYTES", sizes[i].text, 1);
		REMAKE();
		EXPECT_EQ(sizes[i].bytes, STAT(max_bytes));
	}
	TOUCH(0, 1, 0);
	EXPECT_EQ(1, STAT(uncached));
}

TEST_F(cache, bad_values_name_their_variable)
{
	static const char *const settings[][2] = {
		{ "USRCACHE_MAX_BYTES", "-1" }, { "USRCACHE_MAX_BYTES", "1.5G" },
		{ "USRCACHE_MAX_BYTES", "12Q" }, { "USRCACHE_MAX_BYTES", "M" },
		{ "USRCACHE_MAX_BYTES", "16777216T" }, { "USRCACHE_MAX_BYTES", "1 iB" },
		{ "USRCACHE_MAX_ENTRIES", "99999999999999999999" }, { "USRCACHE_MAX_ENTRIES", "1k" },
		{ "USRCACHE_MONITOR", "manual" }, { "USRCACHE_MONITOR", "kernels" },
		{ "USRCACHE_STATS", "debug" }, { "USRCACHE_LOG", "loud" },
	};
	struct usrcache *other;

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		setenv(settings[i][0], settings[i][1], 1);
		EXPECT_EQ(-EINVAL, usrcache_create(&self->attr, &other));
		EXPECT_NE(NULL, strstr(usrcache_last_error(), settings[i][0]));
		setenv(settings[i][0], "", 1);
	}
	REMAKE();
}

TEST_F(cache, environment_replaces_only_defaults)
{
	setenv("USRCACHE_MAX_ENTRIES", "7", 1);
	setenv("USRCACHE_MAX_BYTES", "1M", 1);
	setenv("USRCACHE_MONITOR", "none", 1);
	REMAKE();
	EXPECT_EQ(SIZE_MAX, STAT(max_entries));
	EXPECT_EQ(SIZE_MAX, STAT(max_bytes));
	EXPECT_EQ(USRCACHE_MONITOR_MANUAL, STAT(monitor));

	self->attr.max_entries = 0;
	self->attr.monitor = USRCACHE_MONITOR_AUTO;
	REMAKE();
	EXPECT_EQ(7, STAT(max_entries));
	EXPECT_EQ(USRCACHE_MONITOR_NONE, STAT(monitor));
}

TEST_F(cache, default_limit_follows_cpus_and_memlock)
{
	const struct rlimit memlock = { 1 << 16, 1 << 16 };
	size_t ram = sysconf(_SC_PHYS_PAGES) * PAGE;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
	self->attr.max_bytes = 0;
	REMAKE();
	EXPECT_GE(ram / 2 / sysconf(_SC_NPROCESSORS_ONLN), STAT(max_bytes));

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &memlock));
	/* Root's capability goes with its uid. */
	ASSERT_TRUE(geteuid() || !seteuid(65534));
	REMAKE();
	EXPECT_EQ(1 << 14, STAT(max_bytes));
}

/* What a program prints that uses two caches, destroys one and exits. */
static const char *output_with(struct usrcache_attr attr, const char *name, const char *value)
{
	static char output[4096];
	int fd = memfd_create("stderr", 0);
	struct usrcache *cache;

	if (!fork()) {
		dup2(fd, STDERR_FILENO);
		setenv(name, value, 1);
		for (int i = 0; i < 2; i++) {
			attr.name = i ? "left" : "destroyed";
			if (usrcache_create(&attr, &cache) || touch(cache, AT(0), 1, 0) ||
			    touch(cache, AT(0), 1, 0) || (!i && usrcache_destroy(cache)))
				abort();
		}
		exit(0);
	}
	wait(NULL);
	memset(output, 0, sizeof(output));
	return pread(fd, output, sizeof(output) - 1, 0) < 0 ? "unreadable" : output;
}

TEST_F(cache, prints_only_when_asked)
{
	const char *output = output_with(self->attr, "USRCACHE_STATS", "1");

	EXPECT_NE(NULL, strstr(output, "destroyed: monitor=manual hits=1 misses=1 "));
	EXPECT_NE(NULL, strstr(output, "left: monitor=manual hits=1 misses=1 "));
	EXPECT_NE(NULL, strstr(output_with(self->attr, "USRCACHE_LOG", "debug"), "dereg 0x"));
	output = output_with(self->attr, "USRCACHE_LOG", "info");
	EXPECT_NE(NULL, strstr(output, "monitor manual"));
	EXPECT_EQ(NULL, strstr(output, "reg 0x"));
	EXPECT_STREQ("", output_with(self->attr, "USRCACHE_STATS", "0"));
}

TEST_HARNESS_MAIN
