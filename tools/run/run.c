// SPDX-License-Identifier: MIT
/* usrcache run: executes a program with one of our libraries preloaded. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <usrcache/error.h>

#include "common/prefix.h"
#include "common/tool.h"
#include "environment.h"
#include "executable.h"
#include "gpu.h"
#include "readiness.h"
#include "report/file.h"
#include "watch/settings.h"

/* As env(1) and timeout(1) have them, so that they differ from most programs' own. */
#define EXIT_CANNOT_EXECUTE	126
#define EXIT_NOT_FOUND		127

#define REMOTE_MODES "exact, pages or none"
#define UNGUARDED "the program runs unguarded"

static const char help[] =
	"Usage: usrcache run [OPTION...] [--] PROGRAM [ARG...]\n"
	"       usrcache run [OPTION...] --print-env\n"
	"Executes an unmodified program, and guards the registration caches of UCX, libfabric\n"
	"and Open MPI: each is told when pages change, before it can use a stale registration.\n"
	"Their settings stay as they are. If the module offers shares and the node has no XPMEM,\n"
	"the program also gets our libxpmem. Without the module, it says so and executes the\n"
	"program unguarded.\n"
	"\n"
	"  --stats        print one line on standard error as each process exits\n"
	"  --report DIR   write a JSON file there for each process; 'usrcache report' sums them\n"
	"  --require      fail, rather than run without the module or with an unguarded cache\n"
	"  --print-env    print the variables as shell commands, and execute nothing\n"
	"\n"
	"For a program that has no cache of its own:\n"
	"  --cache        also serve its calls of ibv_reg_mr from our cache\n"
	"  --remote MODE  implies --cache; when a registration with remote rights is reused:\n"
	"                   none   never (the default)\n"
	"                   exact  only for the same bytes and rights\n"
	"                   pages  also for part of it, so a key may reach beyond your buffer,\n"
	"                          in whole pages, as under the runtimes' own caches\n"
	"  --gpu LIST     implies --cache; look after these vendors' GPU memory: cuda, rocm or\n"
	"                 ze, with commas. CUDA's is then cached, by each allocation's identity\n"
	"\n"
	"Under --remote=exact or pages, a remote key stays valid after ibv_dereg_mr, so a peer\n"
	"that has it can still read or write the buffer.\n"
	"\n"
	"Exit status: the program's; or 2 for a bad command line, 125 if the set-up or\n"
	"--require failed, 126 if the program cannot be executed, 127 if it was not found.\n";

struct launch {
	struct preload_settings settings;
	bool print;
	char **argv;			/* the program's */
	char program[PATH_MAX];
	struct libraries libraries;
	char report[PATH_MAX];
	sighandler_t on_sigxfsz;	/* what the program is to inherit */
};

static bool is_remote_mode(const char *text)
{
	return !strcmp(text, "exact") || !strcmp(text, "pages") || !strcmp(text, "none");
}

/* Returns false if the command should exit at once, with @status. */
static bool read_options(int argc, char **argv, struct launch *launch, int *status)
{
	static const struct option options[] = {
		{ "stats", no_argument, NULL, 's' },
		{ "report", required_argument, NULL, 'o' },
		{ "cache", no_argument, NULL, 'c' },
		{ "remote", required_argument, NULL, 'm' },
		{ "gpu", required_argument, NULL, 'g' },
		{ "require", no_argument, NULL, 'q' },
		{ "print-env", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	struct preload_settings *settings = &launch->settings;
	int option;

	while ((option = next_leading_option(argc, argv, options)) != -1) {
		switch (option) {
		case 's':
			settings->stats = true;
			break;
		case 'o':
			settings->report = optarg;
			break;
		case 'c':
			settings->cache = true;
			break;
		case 'm':
			settings->remote = optarg;
			break;
		case 'g':
			settings->gpu = optarg;
			break;
		case 'q':
			settings->require = true;
			break;
		case 'p':
			launch->print = true;
			break;
		case 'h':
			fputs(help, stdout);
			*status = EXIT_SUCCESS;
			return false;
		default:
			*status = EXIT_USAGE;
			return false;
		}
	}
	launch->argv = argv + optind;

	if (settings->remote && !is_remote_mode(settings->remote))
		*status = usage_error("--remote takes " REMOTE_MODES ", not '%s'", settings->remote);
	else if (settings->gpu && !is_gpu_list(settings->gpu))
		*status = usage_error("--gpu takes " GPU_LISTS ", not '%s'", settings->gpu);
	else if (settings->report && !*settings->report)
		*status = usage_error("--report needs a folder");
	else if (launch->print && optind < argc)
		*status = usage_error("--print-env executes nothing, so leave out '%s'", argv[optind]);
	else if (!launch->print && optind == argc)
		*status = usage_error("name a program");
	else
		return true;
	return false;
}

/* Returns NULL if the variable is unset or empty. */
static const char *inherited(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static int inherit_switch(const char *name, bool *on)
{
	return *on ? 0 : usrc_settings_read_switch(name, on);
}

/* A variable, perhaps from an outer "usrcache run", stands in for an option that is not given. */
static bool complete_settings(struct preload_settings *settings)
{
	struct usrc_settings cache = {};
	int err = inherit_switch(USRC_STATS_VARIABLE, &settings->stats) ?:
		  inherit_switch(USRC_REQUIRE_VARIABLE, &settings->require) ?:
		  inherit_switch(CACHE_VARIABLE, &settings->cache);

	settings->report = settings->report ?: inherited(USRC_REPORT_VARIABLE);
	settings->remote = settings->remote ?: inherited(USRC_REMOTE_VARIABLE);
	settings->gpu = settings->gpu ?: inherited(USRC_GPU_VARIABLE);
	settings->cache |= settings->remote || settings->gpu;

	if (settings->remote && !is_remote_mode(settings->remote))
		complain(USRC_REMOTE_VARIABLE "='%.64s' is not valid: use " REMOTE_MODES ".",
			 settings->remote);
	else if (settings->gpu && !is_gpu_list(settings->gpu))
		complain(USRC_GPU_VARIABLE "='%.64s' is not valid: use " GPU_LISTS ".", settings->gpu);
	else if (err || (settings->cache && usrc_settings_complete(&cache, "", SIZE_MAX, SIZE_MAX)))
		complain("%s", usrcache_last_error());
	else
		return true;
	return false;
}

/* Like "mkdir -p", while every other rank does the same. Returns 0 or a negative errno. */
static int make_folders(const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/", name) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	if (!access(path, F_OK))
		return 0;
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return access(path, F_OK) ? -errno : 0;
}

/* Makes the name absolute too, since the program may change its working folder. */
static bool prepare_report_folder(struct launch *launch)
{
	const char *name = launch->settings.report;
	int err = make_folders(name);

	if (!err && (!realpath(name, launch->report) || access(launch->report, W_OK | X_OK)))
		err = -errno;
	if (err)
		complain("cannot write reports in '%s': %s", name, strerror(-err));
	launch->settings.report = launch->report;
	return !err;
}

static int cannot_execute(const char *name, int err)
{
	complain("%s: %s", name,
		 err == -ENOENT && !strchr(name, '/') ? "command not found" : strerror(-err));
	return err == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* Unlike execv(), execvp() hands a script that has no "#!" line to the shell. */
static int execute(const struct launch *launch)
{
	signal(SIGXFSZ, launch->on_sigxfsz);
	execvp(launch->program, launch->argv);
	return cannot_execute(launch->program, -errno);
}

/* Says what is lacking, in one line. Returns false if --require forbids going on without it. */
static bool may_do_without(const struct launch *launch, const char *reason, const char *outcome,
			   const char *advice)
{
	if (launch->settings.require)
		complain("%s: %s", reason, advice);
	else
		complain("%s, so %s: %s", reason, outcome, advice);
	return !launch->settings.require;
}

/* Leaves the environment alone. */
static int go_without_library(const struct launch *launch, const char *reason, const char *advice)
{
	if (!may_do_without(launch, reason, launch->print ? "there is nothing to set" : UNGUARDED, advice))
		return USRC_EXIT_CANNOT_SET_UP;
	return launch->print ? EXIT_SUCCESS : execute(launch);
}

/* Stands in for the library, which will not be loaded. We are gone by the time of the exit. */
static void report_for_the_library(const struct launch *launch)
{
	const struct preload_settings *settings = &launch->settings;
	struct usrc_summary summary;

	usrc_summary_init(&summary, launch->argv[0]);
	summary.has_cache = settings->cache;
	summary.wants_gpu |= !!settings->gpu;
	if (settings->stats)
		usrc_summary_print(&summary);
	if (settings->report)
		usrc_summary_save(&summary, settings->report, &(struct usrc_report_file) {});
}

static bool wants_account(const struct preload_settings *settings)
{
	return settings->stats || settings->report;
}

static int out_of_memory(void)
{
	complain("out of memory");
	return USRC_EXIT_CANNOT_SET_UP;
}

/* Preloading it, unlike LD_LIBRARY_PATH, also beats a copy that the program finds by its RPATH. */
static void select_xpmem(char path[PATH_MAX])
{
	if (!module_offers_shares() || node_has_real_xpmem() || !find_library(XPMEM_LIBRARY, path) ||
	    !usrc_can_preload(path))
		*path = '\0';
}

static int go_with_library(struct launch *launch)
{
	struct preload_settings *settings = &launch->settings;

	if (!usrc_can_preload(launch->libraries.preload)) {
		complain("LD_PRELOAD cannot hold '%s': move usrcache to a folder whose path has no space, colon or dollar sign",
			 launch->libraries.preload);
		return USRC_EXIT_CANNOT_SET_UP;
	}
	if (settings->report && !prepare_report_folder(launch))
		return USRC_EXIT_CANNOT_SET_UP;
	if (launch->print)
		return print_environment(&launch->libraries, settings) ? EXIT_SUCCESS : out_of_memory();

	if (gains_privileges(launch->program)) {
		if (!settings->require)
			report_for_the_library(launch);
		return go_without_library(launch, "the loader ignores LD_PRELOAD for a program that gains privileges",
					  "run a copy that is not set-uid or set-gid, and has no capabilities");
	}
	/* A static program still gets the variables, for the programs that it starts. */
	if (wants_account(settings) && is_linked_statically(launch->program))
		report_for_the_library(launch);
	return set_environment(&launch->libraries, settings) ? execute(launch) : out_of_memory();
}

/* Returns NULL if the library is there, or else says where it should be. */
static const char *why_library_is_missing(struct launch *launch, const char *name)
{
	static char reason[sizeof("there is no ") + PATH_MAX];

	if (find_library(name, launch->libraries.preload))
		return NULL;
	snprintf(reason, sizeof(reason), "there is no %s", launch->libraries.preload);
	return reason;
}

/* The guard library is loaded only so that the report can say which caches went unguarded. */
static int go_without_module(struct launch *launch, const char *reason)
{
	static const char advice[] = "see 'usrcache status'";

	if (!wants_account(&launch->settings) || why_library_is_missing(launch, USRC_GUARD_LIBRARY))
		return go_without_library(launch, reason, advice);
	if (!may_do_without(launch, reason, UNGUARDED, advice))
		return USRC_EXIT_CANNOT_SET_UP;
	return go_with_library(launch);
}

static int go_with_guard(struct launch *launch)
{
	const char *reason = why_library_is_missing(launch, USRC_GUARD_LIBRARY);

	return reason ? go_without_library(launch, reason, "install usrcache again") :
			go_with_library(launch);
}

static int go_with_cache(struct launch *launch)
{
	const struct preload_settings *settings = &launch->settings;
	const char *reason = why_library_is_missing(launch, USRC_CACHE_LIBRARY);

	if (reason)
		return may_do_without(launch, reason, "the program runs without --cache",
				      "install usrcache again, built with the development files of libibverbs") ?
		       go_with_guard(launch) : USRC_EXIT_CANNOT_SET_UP;
	if (settings->gpu && !check_gpus(settings->gpu, launch->libraries.preload, settings->require))
		return USRC_EXIT_CANNOT_SET_UP;
	return go_with_library(launch);
}

int run_main(int argc, char **argv)
{
	static struct launch launch;
	const char *reason;
	int status, err;

	/* Each line is one write, so that those of many ranks do not mix. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	/* Under "ulimit -f", a line of ours to a full log must not kill the job. */
	launch.on_sigxfsz = signal(SIGXFSZ, SIG_IGN);
	if (!read_options(argc, argv, &launch, &status))
		return status;
	err = launch.print ? 0 : find_executable(launch.argv[0], launch.program);
	if (err)
		return cannot_execute(launch.argv[0], err);

	if (!complete_settings(&launch.settings) || (launch.settings.require && !node_is_ready()))
		return USRC_EXIT_CANNOT_SET_UP;
	reason = why_module_is_unusable();
	if (reason)
		return go_without_module(&launch, reason);
	select_xpmem(launch.libraries.xpmem);
	return launch.settings.cache ? go_with_cache(&launch) : go_with_guard(&launch);
}
