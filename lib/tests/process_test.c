// SPDX-License-Identifier: MIT
/* What a process may do around a cache: end threads, close descriptors, exit from a signal. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <usrcache/local.h>
#include <usrcache/peer.h>

#include "fixture.h"

struct holder {
	pthread_t thread;
	struct usrcache *cache;
	pthread_barrier_t *all_started;
	const struct usrcache_reg *reg;
};

static void *hit_and_hold(void *arg)
{
	struct holder *holder = arg;

	if (touch(holder->cache, AT(0), PAGE, 0) ||
	    usrcache_get(holder->cache, AT(2), PAGE, 0, &holder->reg))
		abort();
	pthread_barrier_wait(holder->all_started);
	return NULL;
}

static int forbid_membarrier(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ?:
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* An eviction needs membarrier() exactly while it has another thread's counts to add up. */
TEST_F(cache, ended_threads_cost_an_eviction_nothing_and_keep_their_references)
{
	pthread_barrier_t all_started;
	struct holder holders[20];

	TOUCH(0, 1, 0);
	TOUCH(2, 1, 0);
	for (int round = 0; round < 3; round++) {
		pthread_barrier_init(&all_started, NULL, ARRAY_SIZE(holders));
		for (size_t i = 0; i < ARRAY_SIZE(holders); i++) {
			if (round)
				usrcache_put(self->cache, holders[i].reg);
			holders[i] = (struct holder) { .cache = self->cache, .all_started = &all_started };
			ASSERT_EQ(0, pthread_create(&holders[i].thread, NULL, hit_and_hold, &holders[i]));
		}
		for (size_t i = 0; i < ARRAY_SIZE(holders); i++)
			pthread_join(holders[i].thread, NULL);
		pthread_barrier_destroy(&all_started);
	}

	ASSERT_EQ(0, forbid_membarrier());
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(3 * 2 * ARRAY_SIZE(holders), STAT(hits));
	for (size_t i = 0; i < ARRAY_SIZE(holders); i++) {
		EXPECT_EQ(1, self->fake.deregs);
		usrcache_put(self->cache, holders[i].reg);
	}
	EXPECT_EQ(2, self->fake.deregs);
}

TEST_F(cache, a_handle_keeps_nothing_registered_without_membarrier)
{
	const struct usrcache_reg *reg;
	struct usrcache_local *local;

	ASSERT_EQ(0, forbid_membarrier());
	REMAKE();
	ASSERT_EQ(0, usrcache_local_open(self->cache, &local));
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, usrcache_local_get(local, AT(0), PAGE, 0, &reg));
		usrcache_local_put(local, reg);
	}
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, self->fake.deregs);

	ASSERT_EQ(0, usrcache_local_get(local, AT(0), PAGE, 0, &reg));
	EXPECT_EQ(0, usrcache_flush(self->cache));
	EXPECT_EQ(1, fake_live(&self->fake));
	usrcache_local_put(local, reg);
	EXPECT_EQ(0, fake_live(&self->fake));
	usrcache_local_close(local);
}

#define NUMBERS 3

/* Closes the cache's descriptors, and gives their numbers to a file of our own. */
static void take_numbers(int first, int file)
{
	for (int fd = first; fd < first + NUMBERS; fd++)
		if (dup2(file, fd) != fd)
			abort();
}

TEST_F(cache, numbers_of_closed_descriptors_are_left_alone)
{
	int file = memfd_create("ours", 0), first = dup(file);
	struct pollfd wait = { .events = POLLIN };

	close(first);
	TOUCH(0, 1, 0);
	TOUCH(2, 1, 0);
	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	take_numbers(first, file);
	usrcache_invalidate(self->cache, AT(0), 1);
	EXPECT_EQ(0, lseek(file, 0, SEEK_END));

	/* Asking again gives a new one, which is readable now. */
	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	EXPECT_LE(first + NUMBERS, wait.fd);
	EXPECT_EQ(1, poll(&wait, 1, 0));
	ASSERT_EQ(0, ftruncate(file, 100));
	take_numbers(first + NUMBERS, file);
	usrcache_progress(self->cache);
	EXPECT_EQ(0, lseek(file, 0, SEEK_CUR));

	ASSERT_EQ(0, usrcache_fd(self->cache, &wait.fd));
	take_numbers(first + 2 * NUMBERS, file);
	REMAKE();
	for (int fd = first; fd < first + 3 * NUMBERS; fd++)
		EXPECT_EQ(0, close(fd));
}

static int test_cancel_in_reg(struct fake *fake, const struct usrcache_request *what)
{
	pthread_testcancel();
	return 0;
}

static void test_cancel_in_dereg(struct fake *fake, struct fake_region *region)
{
	pthread_testcancel();
}

struct cancelled {
	struct usrcache_attr attr;
	int calls_returned;
};

static void *call_with_a_cancel_pending(void *arg)
{
	const struct usrcache_peer_attr attr = { .size = sizeof(attr), .transport = USRCACHE_TRANSPORT_CMA };
	static struct usrcache_token token;
	static struct usrcache_peer *peer;
	static struct usrcache *cache;
	struct cancelled *cancelled = arg;

	pthread_cancel(pthread_self());
	cancelled->calls_returned += !usrcache_create(&cancelled->attr, &cache);
	cancelled->calls_returned += !touch(cache, AT(0), PAGE, 0);
	cancelled->calls_returned += !usrcache_destroy(cache);
	cancelled->calls_returned += !usrcache_peer_create(&attr, &peer);
	cancelled->calls_returned += !usrcache_peer_export(peer, arg, 1, USRCACHE_PEER_READ, &token);
	cancelled->calls_returned += !usrcache_peer_destroy(peer);
	return NULL;
}

TEST_F(cache, no_call_is_a_cancellation_point)
{
	struct cancelled cancelled = { .attr = self->attr };
	pthread_t thread;

	/* The default limit is read from files. */
	cancelled.attr.max_bytes = 0;
	self->fake.on_reg = test_cancel_in_reg;
	self->fake.on_dereg = test_cancel_in_dereg;
	ASSERT_EQ(0, pthread_create(&thread, NULL, call_with_a_cancel_pending, &cancelled));
	pthread_join(thread, NULL);
	EXPECT_EQ(6, cancelled.calls_returned);
}

static int reg_nothing(void *ctx, const struct usrcache_request *what, void **handle)
{
	return 0;
}

static int dereg_nothing(void *ctx, void *handle)
{
	return 0;
}

static void exit_now(int signal)
{
	exit(0); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

/* The default max_bytes is found with malloc(), and LSan hangs in an exit() that interrupts that. */
static const struct usrcache_attr tiny = {
	.size = sizeof(tiny), .name = "tiny", .reg = reg_nothing, .dereg = dereg_nothing,
	.monitor = USRCACHE_MONITOR_MANUAL, .max_entries = 4, .max_bytes = SIZE_MAX,
};

/* Spends its time under the cache's lock, or with @churn under the process's too. */
static void work_until_signalled(int log, bool churn, long microseconds)
{
	const struct itimerval timer = { .it_value.tv_usec = microseconds };
	struct usrcache *cache, *brief;

	setenv("USRCACHE_STATS", "1", 1);
	if (dup2(log, STDERR_FILENO) < 0 || usrcache_create(&tiny, &cache))
		abort();
	unsetenv("USRCACHE_STATS");
	touch(cache, AT(200), PAGE, 0);
	signal(SIGALRM, exit_now);
	setitimer(ITIMER_REAL, &timer, NULL);
	for (int i = 0;; i++) {
		if (churn && !usrcache_create(&tiny, &brief))
			usrcache_destroy(brief);
		touch(cache, AT(2 * (i % 64)), PAGE, 0);
	}
}

static int wait_or_kill(pid_t pid)
{
	int status = -1;

	for (int i = 0; i < 60000 && waitpid(pid, &status, WNOHANG) != pid; i++)
		usleep(1000);
	if (status == -1)
		kill(pid, SIGKILL);
	return status;
}

TEST(exit_from_a_signal_handler_waits_for_no_lock)
{
	for (int i = 0; i < 100; i++) {
		int log = memfd_create("stderr", 0);
		char text[512] = "";
		pid_t pid = fork();

		if (!pid)
			work_until_signalled(log, i % 4 == 3, 500 + 7 * i);
		ASSERT_EQ(0, wait_or_kill(pid));
		ASSERT_LT(0, pread(log, text, sizeof(text) - 1, 0));
		ASSERT_NE(NULL, strstr(text, "tiny: monitor=manual hits=0 "));
		close(log);
	}
}

TEST_HARNESS_MAIN
