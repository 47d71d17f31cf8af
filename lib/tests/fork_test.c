// SPDX-License-Identifier: MIT
/* What fork() does to the parent's caches. */
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <usrcache/local.h>

#include "fixture.h"

/* Returns how many registrations there were at the moment of the fork. */
static int live_at_fork(const struct fake *fake)
{
	pid_t pid = fork();
	int status = -1;

	/* In _exit(), TSan would abort over the parent's threads that have yet to be joined. */
	if (!pid)
		syscall(SYS_exit_group, fake->regs - fake->deregs);
	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_F(cache, idle_entries_go_and_held_ones_stay)
{
	const struct usrcache_reg *held, *reg;

	OPEN(local);
	GET(0, 1, &held);
	/* More than one call would deregister. */
	for (int i = 1; i <= 40; i++)
		TOUCH(2 * i, 1, 0);
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, usrcache_local_get(local, AT(2), PAGE, 0, &reg));
		usrcache_local_put(local, reg);
	}
	usrcache_invalidate(self->cache, AT(4), 40 * PAGE);
	EXPECT_EQ(1, live_at_fork(&self->fake));

	usrcache_put(self->cache, held);
	EXPECT_TRUE(CACHED(0, 1, 0));
	ASSERT_EQ(0, usrcache_local_get(local, AT(2), PAGE, 0, &reg));
	EXPECT_TRUE(((struct fake_region *)reg->handle)->registered);
	usrcache_local_put(local, reg);
	EXPECT_EQ(2, fake_live(&self->fake));
	usrcache_local_close(local);
}

TEST_F(cache, spawning_keeps_every_entry)
{
	char *const argv[] = { "true", NULL };
	pid_t pid;

	TOUCH(0, 1, 0);
	ASSERT_EQ(0, system(":"));	/* NOLINT(cert-env33-c) */
	ASSERT_EQ(0, posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ));
	waitpid(pid, NULL, 0);
	EXPECT_TRUE(CACHED(0, 1, 0));
}

TEST_F(cache, a_deferring_cache_is_woken_instead_of_called)
{
	struct pollfd wait = { .events = POLLIN };

	self->attr.flags = USRCACHE_DEFER_DEREG;
	REMAKE();
	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	TOUCH(0, 1, 0);
	EXPECT_EQ(1, live_at_fork(&self->fake));
	EXPECT_EQ(1, poll(&wait, 1, 0));

	TOUCH(2, 1, 0);
	EXPECT_EQ(0, usrcache_evict(self->cache, SIZE_MAX, NULL));
	EXPECT_EQ(0, live_at_fork(&self->fake));
}

static struct {
	struct usrcache *cache;
	struct usrcache_local *local;
	const struct usrcache_reg *regs[2];
} late;

static void *put_late(void *arg)
{
	usrcache_put(late.cache, late.regs[0]);
	usrcache_local_put(late.local, late.regs[1]);
	touch(late.cache, AT(10), PAGE, 0);
	return NULL;
}

static void put_late_in_a_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, put_late, NULL) || pthread_join(thread, NULL))
		abort();
}

TEST(entries_that_are_put_during_the_fork_go_too)
{
	struct fake fake;
	struct usrcache_attr attr = fake_attr(&fake);

	/* It is installed before the library's handler, and so runs after it. */
	ASSERT_EQ(0, pthread_atfork(put_late_in_a_thread, NULL, NULL));
	ASSERT_EQ(0, usrcache_create(&attr, &late.cache) ?: usrcache_local_open(late.cache, &late.local));
	ASSERT_EQ(0, usrcache_get(late.cache, AT(0), PAGE, 0, &late.regs[0]));
	ASSERT_EQ(0, usrcache_local_get(late.local, AT(2), PAGE, 0, &late.regs[1]));
	EXPECT_EQ(0, live_at_fork(&fake));

	ASSERT_EQ(0, touch(late.cache, AT(0), PAGE, 0));
	EXPECT_EQ(1, fake_live(&fake));
}

static void dereg_slowly(struct fake *fake, struct fake_region *region)
{
	sem_post(fake->arg);
	usleep(50000);
}

static void *flush(void *cache)
{
	return (void *)(long)usrcache_flush(cache);
}

static void *destroy(void *cache)
{
	return (void *)(long)usrcache_destroy(cache);
}

TEST_F(cache, waits_for_another_threads_deregistration)
{
	void *(*const ways[])(void *cache) = { flush, destroy };
	static sem_t begun;
	pthread_t thread;

	sem_init(&begun, 0, 0);
	self->fake.arg = &begun;
	self->fake.on_dereg = dereg_slowly;
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		TOUCH(0, 1, 0);
		ASSERT_EQ(0, pthread_create(&thread, NULL, ways[i], self->cache));
		sem_wait(&begun);
		EXPECT_EQ(0, live_at_fork(&self->fake));
		pthread_join(thread, NULL);
	}
	self->cache = NULL;
}

static void fork_from_callback(struct fake *fake, struct fake_region *region)
{
	live_at_fork(fake);
}

TEST_F(cache, a_callback_may_fork_during_a_fork)
{
	TOUCH(0, 1, 0);
	self->fake.on_dereg = fork_from_callback;
	EXPECT_EQ(0, live_at_fork(&self->fake));
}

static int reg_nothing(void *ctx, const struct usrcache_request *what, void **handle)
{
	return 0;
}

static int dereg_nothing(void *ctx, void *handle)
{
	return 0;
}

static volatile sig_atomic_t forks;

static void fork_from_handler(int signal)
{
	pid_t pid = fork();

	if (!pid)
		_exit(0);
	forks += waitpid(pid, NULL, 0) == pid;
}

/* The loop spends most of its time under the cache's lock, where a handler that locked would hang. */
TEST(a_signal_handler_may_fork)
{
	const struct usrcache_attr attr = {
		.size = sizeof(attr), .reg = reg_nothing, .dereg = dereg_nothing,
		.monitor = USRCACHE_MONITOR_MANUAL, .max_entries = 4,
	};
	const struct itimerval timer = { .it_value.tv_usec = 300 };
	struct usrcache *cache;

	ASSERT_EQ(0, usrcache_create(&attr, &cache) ?: touch(cache, AT(0), PAGE, 0));
	signal(SIGALRM, fork_from_handler);
	for (int round = 0; round < 30; round++) {
		setitimer(ITIMER_REAL, &timer, NULL);
		for (int i = 0; forks == round; i++)
			ASSERT_EQ(0, touch(cache, AT(2 * (i % 64)), PAGE, 0));
	}
}

TEST_HARNESS_MAIN
