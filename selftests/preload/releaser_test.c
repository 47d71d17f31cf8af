// SPDX-License-Identifier: GPL-2.0-only
/* The preload library's thread must not break a program. It needs root. */
#include <fcntl.h>
#include <linux/securebits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "counts.h"
#include "helpers/harness.h"
#include "job.h"

#define LOCAL IBV_ACCESS_LOCAL_WRITE

/* More than the thread's stack, out of which glibc takes it. */
static __thread char large_thread_local[MIB] __attribute__((used));

static char *start_releaser(void)
{
	char *page = leave_idle(map_anon(NULL, PAGE), PAGE, LOCAL);

	must(threads() == 2);
	return page;
}

static bool releaser_works(void)
{
	size_t before = pinned();

	return !munmap(start_releaser(), PAGE) && soon(pinned() == before);
}

static void *do_nothing(void *arg)
{
	return arg;
}

static int run_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, fn, arg) ?: pthread_join(thread, NULL);
}

TEST(thread_is_there_only_while_there_is_a_cache)
{
	use(map_anon(NULL, PAGE), PAGE, LOCAL | IBV_ACCESS_REMOTE_WRITE);
	EXPECT_EQ(1, threads());
	start_releaser();
	must(!ibv_dealloc_pd(job_pd()));
	EXPECT_TRUE(soon(threads() == 1));
}

/* A thread that did not block the signal would take it, and the process would end. */
TEST(signals_are_left_to_the_program)
{
	sigset_t set;

	start_releaser();
	must(!pthread_sigmask(SIG_SETMASK, NULL, &set));
	EXPECT_TRUE(sigisemptyset(&set));
	sigaddset(&set, SIGTERM);
	must(!pthread_sigmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGTERM));
	usleep(100000);
	EXPECT_EQ(SIGTERM, sigwaitinfo(&set, NULL));
}

TEST(thread_survives_a_stop_and_a_change_of_user)
{
	char *const argv[] = { "sh", "-c", "kill -STOP $PPID; sleep 0.1; kill -CONT $PPID", NULL };
	pid_t child;

	start_releaser();
	must(!posix_spawnp(&child, "sh", NULL, NULL, argv, environ) && !wait_for(child));
	EXPECT_EQ(0, setuid(1000));
	EXPECT_EQ(PAGE, pinned());
	EXPECT_TRUE(releaser_works());
}

TEST(thread_runs_beside_a_real_time_thread_that_polls)
{
	time_t deadline = time(NULL) + 30;
	cpu_set_t all, its;

	must(!sched_getaffinity(0, sizeof(all), &all));
	keep_to_this_processor(0);
	must(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { .sched_priority = 1 }));
	must(!munmap(start_releaser(), PAGE));
	while (pinned() && time(NULL) < deadline)
		;
	EXPECT_EQ(0, pinned());
	EXPECT_EQ(SCHED_OTHER, sched_getscheduler(releaser_tid()));
	must(!sched_getaffinity(releaser_tid(), sizeof(its), &its));
	EXPECT_TRUE(CPU_EQUAL(&all, &its));
}

/* An ordinary user cannot leave this policy. */
TEST(thread_starts_though_its_policy_is_refused)
{
	job_pd();
	must(!setrlimit(RLIMIT_NICE, &(struct rlimit) {}) && !setuid(1000));
	must(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param) {}));
	use(map_anon(NULL, PAGE), PAGE, LOCAL);
	EXPECT_EQ(PAGE, pinned());
}

/* glibc makes every thread change its user, and aborts if they do not all get the same answer. */
TEST(thread_keeps_no_user_that_the_program_gives_up)
{
	start_releaser();
	must(!syscall(SYS_setresuid, 1000, 1000, 1000));
	EXPECT_EQ(-1, setuid(0));
	EXPECT_TRUE(releaser_works());
}

TEST(thread_loses_no_capability_that_the_program_keeps)
{
	start_releaser();
	must(!prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) && !setuid(1000));
	EXPECT_EQ(0, setgid(1000));
	EXPECT_TRUE(releaser_works());
}

TEST(child_gets_a_thread_of_its_own)
{
	start_releaser();
	EXPECT_EQ(0, in_child(must(threads() == 1 && !unshare(CLONE_NEWUTS) && releaser_works())));
	EXPECT_TRUE(releaser_works());
}

TEST(no_descriptor_survives_exec)
{
	must(!syscall(SYS_close_range, 3, ~0U, 0) && !unsetenv("LD_PRELOAD"));
	start_releaser();
	EXPECT_EQ(0, in_child(execlp("sh", "sh", "-c",
				     "! ls -l /proc/$$/fd/[3-9] /proc/$$/fd/?? 2>&- | grep -E 'pipe|eventpoll'",
				     NULL); abort()));
}

static void *register_later(void *unused)
{
	usleep(200000);
	leave_idle(map_anon(NULL, PAGE), PAGE, LOCAL);
	return unused;
}

static void end_main_thread(bool leaves_another)
{
	pthread_t thread;

	alarm(20);
	start_releaser();
	must(!leaves_another || !pthread_create(&thread, NULL, register_later, NULL));
	pthread_exit(NULL);
}

static void *fork_and_end_main_thread(void *status)
{
	*(int *)status = in_child(end_main_thread(false));
	return NULL;
}

TEST(process_ends_with_the_programs_last_thread)
{
	int status = -1;

	EXPECT_EQ(0, in_child(end_main_thread(false)));
	EXPECT_EQ(0, in_child(end_main_thread(true)));
	must(!run_thread(fork_and_end_main_thread, &status));
	EXPECT_EQ(0, status);
}

TEST(process_ends_when_its_one_thread_makes_the_system_call)
{
	EXPECT_EQ(0, in_child(start_releaser(); syscall(SYS_exit, 0); abort()));
}

static void *use_page(void *page)
{
	use(page, PAGE, LOCAL);
	return NULL;
}

TEST(entries_outlive_the_thread_that_made_them)
{
	char *page = map_anon(NULL, PAGE);

	must(!run_thread(use_page, page) && !run_thread(use_page, page));
	EXPECT_EQ(1, HITS());
}

static void *use_page_while_cancelled(void *page)
{
	pthread_cancel(pthread_self());
	use(page, PAGE, LOCAL);
	*(char *)page = 1;
	return NULL;
}

TEST(first_registration_is_no_cancellation_point)
{
	char *page = map_anon(NULL, PAGE);

	job_pd();
	must(!run_thread(use_page_while_cancelled, page));
	EXPECT_EQ(1, *page);
	EXPECT_EQ(PAGE, pinned());
}

TEST(process_can_enter_namespaces)
{
	int mounts = open("/proc/self/ns/mnt", O_RDONLY);

	start_releaser();
	EXPECT_EQ(0, setns(mounts, CLONE_NEWNS));
	EXPECT_EQ(0, pinned());
	start_releaser();
	EXPECT_EQ(0, syscall(SYS_setns, mounts, CLONE_NEWNS));
	start_releaser();
	EXPECT_EQ(0, syscall(SYS_unshare, CLONE_THREAD));
	start_releaser();
	EXPECT_EQ(0, unshare(CLONE_NEWUSER));
	EXPECT_TRUE(releaser_works());
}

TEST(thread_is_always_gone_in_time_for_unshare)
{
	char *page = map_anon(NULL, PAGE);
	int failures = 0;

	for (int i = 0; i < 300; i++) {
		use(page, PAGE, LOCAL);
		failures += !!unshare(CLONE_THREAD);
	}
	EXPECT_EQ(0, failures);
}

TEST(thread_keeps_no_capability_that_the_program_drops)
{
	start_releaser();
	limit_memlock(8 * MIB);
	EXPECT_EQ(1, threads());
}

TEST(thread_gives_its_place_to_the_programs_own)
{
	enter_cgroup("pids.max", "2");
	start_releaser();
	EXPECT_EQ(0, run_thread(do_nothing, NULL));
	must(eventually(read_number(JOB_CGROUP "/pids.current") == 1));
	start_releaser();
	EXPECT_EQ(0, in_child(usleep(1)));
}

TEST(nothing_is_cached_while_no_thread_can_be_had)
{
	char *page = map_anon(NULL, PAGE);
	struct rlimit limit;

	job_pd();
	must(!getrlimit(RLIMIT_NPROC, &limit) && !setuid(1000));
	must(!setrlimit(RLIMIT_NPROC, &(struct rlimit) { 1, limit.rlim_max }));
	use(page, PAGE, LOCAL);
	EXPECT_EQ(0, pinned());
	EXPECT_EQ(1, counts()->uncached[USRC_NO_RESOURCES]);
	must(!setrlimit(RLIMIT_NPROC, &limit));
	EXPECT_TRUE(soon((use(page, PAGE, LOCAL), pinned())));
}

#define CHURNERS 3

static unsigned int churners_left = CHURNERS;

static void *churn(void *unused)
{
	for (int i = 0; i < 200; i++) {
		char *page = map_anon(NULL, PAGE);

		use(page, PAGE, LOCAL);
		must(!madvise(page, PAGE, MADV_PAGEOUT));
		use(page, PAGE, LOCAL);
		must(!munmap(page, PAGE));
	}
	__atomic_fetch_sub(&churners_left, 1, __ATOMIC_RELAXED);
	return unused;
}

TEST(nothing_is_left_behind_when_ends_race_with_misses)
{
	pthread_t churners[CHURNERS];

	start_releaser();
	for (int i = 0; i < CHURNERS; i++)
		must(!pthread_create(&churners[i], NULL, churn, NULL));
	do {
		must(!unshare(0));
		usleep(1000);
	} while (READ_ONCE(churners_left));
	for (int i = 0; i < CHURNERS; i++)
		must(!pthread_join(churners[i], NULL));
	EXPECT_TRUE(soon(!pinned() && threads() <= 2));
	EXPECT_TRUE(releaser_works());
}

/* The numbers go to a pipe of the program's, which must keep its one byte. */
TEST(program_may_close_the_threads_descriptors)
{
	int ends[2], first;
	char bytes[64];

	job_pd();
	must(!pipe2(ends, O_NONBLOCK) && write(ends[1], "x", 1) == 1);
	first = dup(0);
	start_releaser();
	for (int fd = first; fd < first + 16; fd++)
		must(dup2(ends[fd % 2], fd) == fd);
	must(!madvise(map_anon(NULL, PAGE), PAGE, MADV_PAGEOUT));
	EXPECT_TRUE(soon(threads() == 1 && !pinned()));
	EXPECT_EQ(1, read(ends[0], bytes, sizeof(bytes)));
	for (int fd = first; fd < first + 16; fd++)
		EXPECT_EQ(0, close(fd));
	use(map_anon(NULL, PAGE), PAGE, LOCAL);
	EXPECT_EQ(0, pinned());
}

TEST_HARNESS_MAIN
