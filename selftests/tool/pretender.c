// SPDX-License-Identifier: GPL-2.0-only
/*
 * pretender STEP...: tells its own copy of the report what a guard might have found, so that
 * verdicts can be tested without a runtime. Run it with no library of ours in LD_PRELOAD.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "helpers/util.h"
#include "report/process.h"

static void guard_ucx(void)
{
	usrc_report_cache(USRC_UCX, "1.19.0", NULL);
}

static void fail_to_guard_libfabric(void)
{
	usrc_report_cache(USRC_LIBFABRIC, "1.17", USRC_OBSTACLE(LINKING, "its hooks are not reached"));
}

/* Each is 1 MiB above the one before, and the causes take turns. */
static void prevent_a_stale_hit(void)
{
	static unsigned int count;

	usrc_report_stale_hit(&(struct usrc_stale_hit){
		.address = 0x70000000 + ((uintptr_t)count << 20),
		.length = 65536,
		.cause = count % 2 ? USRCACHE_CAUSE_REPLACED : USRCACHE_CAUSE_UNMAPPED,
		.runtime = USRC_UCX,
	});
	count++;
}

static void make_a_segment(void)
{
	usrcache_run_count_xpmem(USRC_XPMEM_SEGMENTS);
}

static void attach(void)
{
	usrcache_run_count_xpmem(USRC_XPMEM_ATTACHMENTS);
}

static void send(void)
{
	dprintf(STDOUT_FILENO, "sent\n");
}

static void run_out_of_descriptors(void)
{
	must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){}));
}

static void get_sigterm(void)
{
	raise(SIGTERM);
}

static void get_sigkill(void)
{
	raise(SIGKILL);
}

/* Prints its pid and its process group, as publisher.c does, and waits to be killed. */
static void stay(void)
{
	must(!setpgid(0, 0));
	dprintf(STDOUT_FILENO, "%d %d\n", getpid(), getpid());
	for (;;)
		pause();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = {
		{ "guarded", guard_ucx },
		{ "unguarded", fail_to_guard_libfabric },
		{ "stale", prevent_a_stale_hit },
		{ "segment", make_a_segment },
		{ "attach", attach },
		{ "send", send },
		{ "nofile", run_out_of_descriptors },
		{ "TERM", get_sigterm },
		{ "KILL", get_sigkill },
		{ "stay", stay },
	};

	for (int i = 1; i < argc; i++) {
		size_t step = 0;

		while (strcmp(argv[i], steps[step].name) != 0)
			must(++step < ARRAY_SIZE(steps));
		steps[step].run();
	}
	return 0;
}
