// SPDX-License-Identifier: GPL-2.0-only
/* program SEED STEPS verbs|library|blind: a blind library is told of no change. It needs root. */
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "program.h"

#define TIMER_US 5000

struct limits limits;
static char *handlers_page;

static void set_cgroup_limit(const char *path, const char *prefix, size_t limit)
{
	char text[64];

	snprintf(text, sizeof(text), "%s%zu", prefix, limit);
	must(!limit || write_text(path, text));
}

/* The seed's low bits choose the limits, so that any run of 32 seeds has every combination. */
static void set_limits(uint64_t seed)
{
	size_t spare = read_field("/proc/meminfo", "HugePages_Free:") - NR_HUGE_PAGES;

	limits = (struct limits) {
		.memlock = seed & 1 ? 4 * MIB : 0,
		.rdma_objects = seed & 2 ? 20 : 0,
		.memory = seed & 4 ? 40 * MIB : 0,
		.tasks = seed & 8 ? 1 + NR_THREADS : 0,
	};
	enter_cgroup("pids.max", "max");
	set_cgroup_limit(JOB_CGROUP "/rdma.max", "rxe0 hca_object=", limits.rdma_objects);
	set_cgroup_limit(JOB_CGROUP "/memory.max", "", limits.memory);
	set_cgroup_limit(JOB_CGROUP "/pids.max", "", limits.tasks);
	if (limits.memlock)
		limit_memlock(limits.memlock);
	must(mmap(NULL, spare * HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0) !=
	     MAP_FAILED);
}

/* Calls what a garbage collector's handler might, wherever the signal finds the program. */
static void on_timer(int signal)
{
	int saved_errno = errno;

	(void)signal;
	/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c) */
	mprotect(handlers_page, PAGE, PROT_NONE);
	mprotect(handlers_page, PAGE, PROT_READ | PROT_WRITE);
	/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */
	errno = saved_errno;
}

static void start_timer(void)
{
	const struct sigaction action = { .sa_handler = on_timer, .sa_flags = SA_RESTART };
	const struct itimerval often = { { 0, TIMER_US }, { 0, TIMER_US } };

	handlers_page = map_anon(NULL, PAGE);
	must(!sigaction(SIGPROF, &action, NULL) && !setitimer(ITIMER_PROF, &often, NULL));
}

int main(int argc, char **argv)
{
	struct dice dice;

	must(argc == 4);
	dice.state = strtoull(argv[1], NULL, 10);
	set_limits(dice.state);
	if (dice.state & 16)
		start_timer();
	regions_start(!strcmp(argv[3], "library") ? USRCACHE_MONITOR_KERNEL :
		      !strcmp(argv[3], "blind") ? USRCACHE_MONITOR_MANUAL : -1);

	for (long i = 1; i <= strtol(argv[2], NULL, 10); i++) {
		struct dice own = { dice_bits(&dice) };
		const struct step *step = step_choose(&own);
		int err;

		/* The name goes out first, in case the step is killed. */
		printf("%ld %s: ", i, step->name);
		fflush(stdout);
		step_tried_again = false;
		err = step->take(&own);
		if (err)
			puts(err == WRONG_RESULT ? "WRONG RESULT" : strerror(err));
		else
			puts(step_tried_again ? "ok: tried again" : "ok");
		runtime_progress();
	}
	printf("hits: %llu\n", (unsigned long long)regions_hits());
	return 0;
}
