// SPDX-License-Identifier: GPL-2.0-only
/*
 * gpu_test VENDOR [WORD...]: tries that vendor's provider on whichever driver the loader finds,
 * and prints TAP. Words choose the cases that have one in their name. If there is no such GPU
 * it says why, and exits with 4. "gpu_test --probe VENDOR" finds out just that.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

#define SKIPPED 4
#define REASON_SIZE 512
#define SECONDS_FOR_A_CASE 300

const struct gpu *gpu;
struct standin *standin;

static void *library;
static char *reason;	/* shared with each case's process */
static char **words;
static unsigned int cases, failures;

void skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(reason, REASON_SIZE, format, args);
	va_end(args);
	_exit(SKIPPED);
}

void fail(const char *file, int line, const char *what, long long expected, long long found)
{
	printf("# %s:%d: %s is %lld, not %lld\n", file, line, what, found, expected);
	_exit(1);
}

bool driver_has(const char *name)
{
	return dlsym(library, name);
}

void *driver_symbol(const char *name)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		skip("the driver has no %s", name);
	return symbol;
}

/* Returns the exit status. This process loads no driver, since none survives a fork. */
static int in_child(void (*run)(void))
{
	pid_t child = fork();
	int status;

	must(child >= 0);
	if (!child) {
		alarm(SECONDS_FOR_A_CASE);
		library = dlopen(gpu->soname, RTLD_LAZY);
		standin = library ? dlsym(library, "standin") : NULL;
		run();
		if (!keep_cache)
			must_equal(0, usrcache_destroy(cache));
		exit(0);
	}
	must_equal(child, waitpid(child, &status, 0));
	if (WIFSIGNALED(status))
		printf("# %s\n", strsignal(WTERMSIG(status)));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

static bool is_chosen(const struct test_case *test)
{
	if (device != &counting_device && !test->sends)
		return false;
	for (char **word = words; *word; word++)
		if (strstr(test->name, *word))
			return true;
	return !*words;
}

static void run_cases(const struct test_case *list)
{
	for (; list->name; list++) {
		int status;

		if (!is_chosen(list))
			continue;
		status = in_child(list->run);
		if (status && status != SKIPPED) {
			failures++;
			printf("not ");
		}
		printf("ok %u %s.%s.%s", ++cases, gpu->name, device->name, list->name);
		if (status == SKIPPED)
			printf(" # SKIP %s", reason);
		printf("\n");
	}
}

static void find_gpu(void)
{
	const struct usrcache_provider *const *providers;
	size_t count;
	int err = usrcache_gpu_providers(gpu->name, &providers, &count);
	const char *why;

	if (err)
		skip("%s: %s", strerror(-err), usrcache_last_error());
	why = gpu->start();
	if (why)
		skip("%s", why);
}

static void find_standin(void)
{
	if (!standin)
		skip("the driver is real");
}

static void find_adapter(void)
{
	struct usrcache_attr attr = { .size = sizeof(attr) };

	if (!&verbs_device)
		skip("this was built without libibverbs");
	if (!verbs_device.create(&attr, &cache))
		skip("no adapter has an active port");
}

static void run_on(const struct device *chosen)
{
	device = chosen;
	run_cases(common_cases);
	if (gpu != &cuda_gpu)
		return;
	run_cases(cuda_cases);
	run_cases(cuda_free_cases);
}

static int run_all(void)
{
	run_on(&counting_device);
	if (!in_child(find_standin)) {
		run_cases(fault_cases);
		if (gpu == &cuda_gpu) {
			run_cases(cuda_fault_cases);
			run_cases(cuda_free_fault_cases);
		}
	}
	/* If looking for the adapter failed, the cases fail too, and say why. */
	if (in_child(find_adapter) == SKIPPED)
		printf("# nothing ran over verbs: %s\n", reason);
	else
		run_on(&verbs_device);
	printf("1..%u\n", cases);
	return !!failures;
}

int main(int argc, char **argv)
{
	const struct gpu *gpus[] = { &cuda_gpu, &rocm_gpu, &ze_gpu, NULL };
	bool probe = argc == 3 && !strcmp(argv[1], "--probe");
	int status;

	for (size_t i = 0; gpus[i]; i++)
		if (argc > 1 && !strcmp(argv[1 + probe], gpus[i]->name))
			gpu = gpus[i];
	if (!gpu) {
		fprintf(stderr, "usage: gpu_test [--probe] cuda|rocm|ze [WORD...]\n");
		return 2;
	}
	words = argv + 2 + probe;
	setvbuf(stdout, NULL, _IOLBF, 0);
	reason = mmap(NULL, REASON_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	must(reason != MAP_FAILED);

	status = in_child(find_gpu);
	if (status == SKIPPED)
		printf("%s\n", reason);
	return status || probe ? status : run_all();
}
