// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trial.h"

#define TICK_MS 20

/* The memory that the command shares with the processes of one trial. */
struct progress {
	struct verdict verdict;
	unsigned long steps;
	const char *doing;
	int signal;		/* that ended one of the processes */
	bool finished;

	char found[] __aligned(16);
};

static struct progress *progress;
static unsigned int step_limit_ms;
static sigset_t child_signal;

void trial_setup(unsigned int timeout_ms)
{
	step_limit_ms = timeout_ms;
	/* If our parent ignores SIGCHLD then so do we, and could not wait for a child. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_signal, NULL);
	/* A server outlives its trial by a moment. Adopt it, so that no zombie is left behind. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void trial_step(const char *doing)
{
	WRITE_ONCE(progress->doing, doing);
	WRITE_ONCE(progress->steps, progress->steps + 1);
}

static __printf(2, 0) void vremark(enum outcome outcome, const char *format, va_list args)
{
	struct verdict *verdict = &progress->verdict;

	if (verdict->why[0] && outcome <= verdict->outcome)
		return;
	verdict->outcome = outcome;
	vsnprintf(verdict->why, sizeof(verdict->why), format, args);
}

void trial_remark(enum outcome outcome, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vremark(outcome, format, args);
	va_end(args);
}

void trial_end(enum outcome outcome, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vremark(outcome, format, args);
	va_end(args);
	_exit(0);
}

void trial_need(bool ok, const char *call)
{
	if (!ok)
		trial_end(NOT_TRIED, "%s failed: %m.", call);
}

/* Returns as fork() does. The child dies with its parent. */
static pid_t fork_dependant(void)
{
	pid_t parent = getpid(), child = fork();

	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(0);
	return 0;
}

int trial_start_server(void (*serve)(int request, void *arg), void *arg)
{
	int ends[2], request;
	pid_t child;

	trial_need(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "socketpair()");
	child = fork_dependant();
	trial_need(child >= 0, "fork()");
	close(ends[child ? 1 : 0]);
	if (child)
		return ends[0];

	while (recv(ends[1], &request, sizeof(request), 0) > 0) {
		serve(request, arg);
		send(ends[1], &request, sizeof(request), MSG_NOSIGNAL);
	}
	_exit(0);
}

void trial_ask(int server, int request)
{
	trial_step("waiting for a second process");
	if (send(server, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
	    recv(server, &request, sizeof(request), 0) > 0)
		return;
	/* The server has ended, and has recorded the reason if it could. */
	_exit(0);
}

static void exit_on_signal(int number)
{
	progress->signal = number;
	_exit(0);
}

/* Keeps a trial from writing to the page, and from leaving a core dump. */
static void isolate(void)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS };
	const struct rlimit no_core = {};
	int null = open("/dev/null", O_RDWR);

	/* Providers print on both streams, and mlx5 begins its messages with the host's name. */
	trial_need(null >= 0 && dup2(null, STDOUT_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0,
		   "Opening /dev/null");
	/* The limit alone does not stop a dump that goes to a program, such as systemd's. */
	setrlimit(RLIMIT_CORE, &no_core);
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		signal(crashes[i], exit_on_signal);
	/* Under "ulimit -f", sizing a memfd then fails with an error. */
	signal(SIGXFSZ, SIG_IGN);
}

/*
 * Reaps the process group of @child. Returns false if a step takes too long first.
 * It counts ticks and not time, so that a job that is suspended does not time out.
 */
static bool reap(pid_t child)
{
	const struct timespec tick = { .tv_nsec = TICK_MS * 1000000L };
	unsigned int waited_ms = 0;
	unsigned long steps = 0;

	while (waited_ms < step_limit_ms) {
		int status;
		pid_t ended = waitpid(-child, &status, WNOHANG);

		if (ended < 0)
			return true;
		if (ended == child && WIFSIGNALED(status))
			progress->signal = WTERMSIG(status);
		if (!ended && sigtimedwait(&child_signal, NULL, &tick) < 0)
			waited_ms += TICK_MS;
		if (steps != READ_ONCE(progress->steps)) {
			steps = READ_ONCE(progress->steps);
			waited_ms = 0;
		}
	}
	return false;
}

static void supervise(pid_t child)
{
	struct verdict *verdict = &progress->verdict;

	setpgid(child, child);
	if (!reap(child)) {
		kill(-child, SIGKILL);
		/* A process that is stuck in a driver may never die. The page is still printed. */
		reap(child);
		verdict->timed_out = true;
		trial_remark(FAILED, "Timed out after %u ms while %s.", step_limit_ms, progress->doing);
	} else if (progress->signal == SIGSYS) {
		trial_remark(NOT_TRIED, "A seccomp filter forbade a system call while %s.",
			     progress->doing);
	} else if (progress->signal) {
		trial_remark(FAILED, "Ended by signal %d (%s) while %s.", progress->signal,
			     strsignal(progress->signal), progress->doing);
	} else if (!verdict->why[0] && !progress->finished) {
		trial_remark(FAILED, "A process ended early while %s.", progress->doing);
	} else if (!verdict->why[0]) {
		verdict->outcome = PASSED;
	}
}

struct verdict trial_run(void (*body)(const void *arg, void *found), const void *arg,
			 void *found, size_t size)
{
	struct verdict verdict = {};
	pid_t child;

	progress = mmap(NULL, sizeof(*progress) + size, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (progress == MAP_FAILED) {
		snprintf(verdict.why, sizeof(verdict.why), "mmap() failed: %m.");
		return verdict;
	}
	if (size)
		memcpy(progress->found, found, size);
	trial_step("starting");

	child = fork_dependant();
	if (!child) {
		setpgid(0, 0);
		isolate();
		body(arg, progress->found);
		trial_step("exiting");
		progress->finished = true;
		_exit(0);
	}
	if (child < 0)
		trial_remark(NOT_TRIED, "fork() failed: %m.");
	else
		supervise(child);

	if (size)
		memcpy(found, progress->found, size);
	verdict = progress->verdict;
	munmap(progress, sizeof(*progress) + size);
	return verdict;
}
