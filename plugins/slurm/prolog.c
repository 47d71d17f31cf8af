// SPDX-License-Identifier: MIT
/*
 * Slurm's TaskProlog. Slurm runs it before each task, as the job's user and in the task's
 * environment, and obeys the lines "export NAME=VALUE" and "unset NAME" that it prints. If it
 * fails, so does the task. So whatever goes wrong, it exits with 0, and the task goes without.
 *
 * A task inherits the environment of whoever submitted it, who may be in another job. So each
 * of our variables is always either set or unset.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/prefix.h"
#include "report/file.h"
#include "report/opt_out.h"
#include "report/preload_list.h"
#include "spool.h"

/* How long a task waits for a spool whose file system does not answer. */
#define SPOOL_TIMEOUT_MS 5000

static const char help[] =
	"Usage: usrcache-task-prolog [SPOOL]\n"
	"Name this program as TaskProlog in slurm.conf. It has usrcache guard each task, and leave\n"
	"its report under SPOOL, by default " DEFAULT_SPOOL ". A user opts out with\n"
	USRC_GUARD_VARIABLE "=off. See usrcache(1).\n";

struct task {
	unsigned long job;
	pid_t pid;
	char identity[USRC_IDENTITY_SIZE - 1];
};

/* An empty value unsets the variable. */
static void tell_slurm(const char *name, const char *value)
{
	if (*value)
		printf("export %s=%s\n", name, value);
	else
		printf("unset %s\n", name);
}

static unsigned long number_from(const char *name)
{
	return strtoul(getenv(name) ?: "", NULL, 10);
}

static void identify_task(struct task *task)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	task->job = number_from("SLURM_JOB_ID");
	task->pid = (pid_t)number_from("SLURM_TASK_PID");
	snprintf(task->identity, sizeof(task->identity), "%d:%lld.%ld", task->pid,
		 (long long)now.tv_sec, now.tv_nsec);
}

/* The guard takes this report over as it is loaded. If it never is, the report says so. */
static bool start_report(const struct task *task, const char *spool, char folder[PATH_MAX])
{
	struct usrc_report_file file = { .is_quiet = true, .identity = task->identity };
	struct usrc_summary summary;

	umask(0077);
	if (!make_job_folder(spool, task->job, folder))
		return false;
	usrc_summary_init(&summary, "(unknown)");
	summary.task = task->pid;
	if (!usrc_summary_save(&summary, folder, &file))
		return true;
	/* A full disk has room for an empty file. */
	if (file.number)
		unlink(file.path);
	return false;
}

/*
 * Leaves @folder empty unless the report has been started. A child does the work, since at
 * best a fatal signal interrupts a call to a file system that hangs.
 */
static void start_report_in_time(const struct task *task, const char *spool, char folder[PATH_MAX])
{
	int ends[2];
	pid_t child;

	if (pipe(ends))
		return;
	child = fork();
	if (!child) {
		/* Slurm waits until these are closed. */
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		_exit(!start_report(task, spool, folder) || write(ends[1], folder, strlen(folder)) < 0);
	}
	close(ends[1]);
	if (child > 0 && (poll(&(struct pollfd) { ends[0], POLLIN, 0 }, 1, SPOOL_TIMEOUT_MS) != 1 ||
			  read(ends[0], folder, PATH_MAX - 1) <= 0))
		kill(child, SIGKILL);
	close(ends[0]);
}

/* With --container, Slurm starts the task in a container that does not have the guard. */
static bool find_guard(char guard[PATH_MAX])
{
	return usrc_guard_is_wanted() && !getenv("SLURM_CONTAINER") &&
	       find_own_file(RELATIVE_LIBDIR "/", "../../lib/", USRC_GUARD_LIBRARY, guard) &&
	       usrc_can_preload(guard);
}

/* Returns whether the task will load a guard. The user's own libraries stay, and come first. */
static bool set_preload_list(void)
{
	char *list = strdupa(getenv("LD_PRELOAD") ?: ""), guard[PATH_MAX], *guarded;

	/* Slurm's lines have no way of quoting. */
	if (strchr(list, '\n'))
		return false;
	usrc_preload_list_remove(list, USRC_GUARD_LIBRARY);
	/* The user has chosen --cache, whose library has a guard in it. */
	if (usrc_preload_list_remove(strdupa(list), USRC_CACHE_LIBRARY)) {
		tell_slurm("LD_PRELOAD", list);
		return usrc_guard_is_wanted();
	}
	guarded = find_guard(guard) ? usrc_preload_list_join(list, guard) : NULL;
	if (guarded) {
		tell_slurm("LD_PRELOAD", guarded);
		free(guarded);
		return true;
	}
	/* An outer task's guard must go, unless the user insists on having one. */
	if (getenv(USRC_TASK_VARIABLE) && !getenv(USRC_REQUIRE_VARIABLE))
		tell_slurm("LD_PRELOAD", list);
	return false;
}

int main(int argc, char **argv)
{
	const char *spool = argc > 1 ? argv[1] : DEFAULT_SPOOL;
	char folder[PATH_MAX] = "";
	struct task task;
	bool is_guarded;

	identify_task(&task);
	/* Slurm ignores these lines. They are for somebody who tries the program by hand. */
	if (argc > 2 || *spool != '/' || !task.job || task.pid <= 0) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	is_guarded = set_preload_list();
	if (usrc_guard_is_wanted())
		start_report_in_time(&task, spool, folder);
	tell_slurm(USRC_TASK_VARIABLE, is_guarded ? task.identity : "");
	tell_slurm(USRC_TASK_REPORT_VARIABLE, is_guarded ? folder : "");
	return EXIT_SUCCESS;
}
