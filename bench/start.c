// SPDX-License-Identifier: MIT
/* How much later a program that never registers starts under "usrcache run", or after Slurm's prolog. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/util.h"
#include "measure.h"

#define TURNS 500

struct command {
	char *const *argv;
	char *const *environment;
	const posix_spawn_file_actions_t *actions;
};

static void run_to_the_end(void *arg, int thread, size_t count)
{
	const struct command *command = arg;
	int status;
	pid_t pid;

	(void)thread;
	while (count--) {
		require(!posix_spawn(&pid, command->argv[0], command->actions, NULL, command->argv,
				     command->environment), "posix_spawn");
		require(waitpid(pid, &status, 0) == pid && !status, "the program's exit status");
	}
}

/* Each run is for another task of one job, so it makes one file. */
static void run_prolog(void *argv, int thread, size_t count)
{
	static unsigned int tasks;
	posix_spawn_file_actions_t actions;
	char task[32];

	require(!posix_spawn_file_actions_init(&actions) &&
		!posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0),
		"posix_spawn_file_actions");
	while (count--) {
		snprintf(task, sizeof(task), "SLURM_TASK_PID=%u", ++tasks);
		run_to_the_end(&(struct command){ argv, (char *[]){ "SLURM_JOB_ID=1", task, NULL }, &actions },
			       thread, 1);
	}
	posix_spawn_file_actions_destroy(&actions);
}

static void compare(char *launcher, const char *preload, char *program, char **prolog)
{
	char variable[4096];
	char *const plain[] = { NULL };
	char *const preloaded[] = { variable, NULL };
	char *const direct[] = { program, NULL };
	char *const launched[] = { launcher, "run", "--", program, NULL };
	char *const cached[] = { launcher, "run", "--cache", "--", program, NULL };
	struct contestant contestants[] = {
		{ "bare", run_to_the_end, &(struct command){ direct, plain, NULL }, 0 },
		{ "LD_PRELOAD alone", run_to_the_end, &(struct command){ direct, preloaded, NULL }, 0 },
		{ "usrcache run", run_to_the_end, &(struct command){ launched, plain, NULL }, 0 },
		{ "usrcache run --cache", run_to_the_end, &(struct command){ cached, plain, NULL }, 0 },
		{ "the task prolog", run_prolog, prolog, 0 },
	};

	snprintf(variable, sizeof(variable), "LD_PRELOAD=%s", preload);
	measure(contestants, ARRAY_SIZE(contestants), 1, 1, TURNS);
	printf("%-20s %8s %8s\n", "start to exit", "us", "added");
	for (size_t i = 0; i < ARRAY_SIZE(contestants); i++)
		printf("%-20s %8.0f %8.0f\n", contestants[i].name, contestants[i].best_ns / 1000,
		       (contestants[i].best_ns - contestants[0].best_ns) / 1000);
}

int main(int argc, char **argv)
{
	require(argc == 6, "usage: start LAUNCHER PRELOAD PROGRAM PROLOG SPOOL");
	compare(argv[1], argv[2], argv[3], argv + 4);
	return 0;
}
