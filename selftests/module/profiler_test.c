// SPDX-License-Identifier: GPL-2.0-only
/* The calls that register a notifier, in a process with many mappings and a sampling timer. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "helpers/harness.h"
#include "helpers/util.h"

#define MAPPINGS 20000
#define TICK_US 1000

/* A call that is not started again sees a tick or two. */
#define TOO_MANY_TICKS 300

static volatile sig_atomic_t ticks;

static const struct itimerval timer = { .it_value.tv_usec = TICK_US };

/*
 * Each tick sets the next, so that a slow machine still gets on between them. They end at last, so
 * that a call which keeps starting again finishes, and the test can fail.
 */
static void tick(int signal)
{
	if (++ticks < TOO_MANY_TICKS)
		setitimer(ITIMER_REAL, &timer, NULL);
}

/* Each writable mapping has a page, and a guard page after it, as a thread's stack does. */
static void start_profiling(void)
{
	const struct sigaction action = { .sa_handler = tick, .sa_flags = SA_RESTART };
	char *pages = map_anon(NULL, MAPPINGS * PAGE);

	pages[0] = 1;
	for (size_t i = 1; i < MAPPINGS; i += 2)
		must(!mprotect(pages + i * PAGE, PAGE, PROT_NONE));
	must(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &timer, NULL));
}

/* Also tells whether the call has left the timer's signal unblocked. */
static bool was_not_starved(void)
{
	sigset_t blocked;

	must(signal(SIGALRM, SIG_IGN) != SIG_ERR && !sigprocmask(SIG_BLOCK, NULL, &blocked));
	return ticks < TOO_MANY_TICKS && !sigismember(&blocked, SIGALRM);
}

static int share_a_page(int fd, uint64_t *id)
{
	struct usrcache_ioc_share share = {
		.size = sizeof(share),
		.rights = USRCACHE_GRANT_READ,
		.addr = (uintptr_t)map_anon(NULL, PAGE),
		.len = PAGE,
	};
	int err = dev_call(fd, USRCACHE_IOC_SHARE, &share);

	*id = share.out_id;
	return err;
}

TEST(first_open_returns)
{
	start_profiling();
	dev_open();
	EXPECT_TRUE(was_not_starved());
}

TEST(first_share_returns)
{
	int fd = dev_open(), err;
	uint64_t id;

	start_profiling();
	err = share_a_page(fd, &id);
	if (err == -EOPNOTSUPP)
		SKIP(return, "needs shares");
	EXPECT_EQ(0, err);
	EXPECT_TRUE(was_not_starved());
}

static bool attaches(uint64_t id)
{
	struct usrcache_ioc_attach attach = { .size = sizeof(attach), .id = id, .len = PAGE };
	int fd = dev_open();

	start_profiling();
	return !dev_call(fd, USRCACHE_IOC_ATTACH, &attach) && was_not_starved();
}

TEST(first_attach_returns)
{
	uint64_t id;
	int err = share_a_page(dev_open(), &id);

	if (err == -EOPNOTSUPP)
		SKIP(return, "needs shares");
	ASSERT_EQ(0, err);
	EXPECT_EQ(0, in_child(must(attaches(id))));
}

TEST_HARNESS_MAIN
