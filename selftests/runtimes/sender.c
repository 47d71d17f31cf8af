// SPDX-License-Identifier: GPL-2.0-only
/* sender SCENARIO...: sends messages through a stock runtime. For root in the guest. */
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sender.h"

#define EVENTS "/sys/kernel/tracing/events/"
#define CODE_BYTES 16

struct context *context;
struct link *main_link;

/* The checks of "usrcache run --require" are made by this same process. */
static long launchers_watches;

bool arrives(struct link *link, char *from, char *to, size_t len, uint64_t seed)
{
	fill(from, len, seed);
	runtime_transfer(link, from, to, len);
	return !memcmp(from, to, len);
}

void drop_pages(char *buffer, size_t len)
{
	must(!syscall(SYS_madvise, buffer, len, MADV_DONTNEED));
}

/* Reads the main thread's line of an event's histogram, with no malloc() to disturb the heap. */
static long count_of(const char *histogram)
{
	static char text[1 << 16];
	int fd = open(histogram, O_RDONLY);
	size_t size = 0;
	char key[32], *line;
	ssize_t got;

	must(fd >= 0);
	while ((got = read(fd, text + size, sizeof(text) - 1 - size)) > 0)
		size += got;
	close(fd);
	text[size] = '\0';
	must(strstr(text, "Dropped: 0"));
	snprintf(key, sizeof(key), " %d } hitcount:", getpid());
	line = strstr(text, key);
	return line ? strtol(line + strlen(key), NULL, 10) : 0;
}

long registrations(void)
{
	return count_of(EVENTS "kprobes/registration/hist");
}

long watches(void)
{
	return count_of(EVENTS "usrcache/usrcache_watch/hist") - launchers_watches;
}

/* Compares libc's munmap() with its file, where code is at the same offset as in memory. */
static void look_at_libc(void)
{
	const char *code = dlsym(dlopen("libc.so.6", RTLD_LAZY), "munmap");
	char original[CODE_BYTES];
	Dl_info libc;
	int fd;

	must(code && dladdr(code, &libc));
	fd = open(libc.dli_fname, O_RDONLY);
	must(pread(fd, original, CODE_BYTES, code - (char *)libc.dli_fbase) == CODE_BYTES);
	close(fd);
	printf("libc is %s\n", memcmp(code, original, CODE_BYTES) != 0 ? "patched" : "intact");
}

static const struct scenario {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "libc", look_at_libc },
	{ "small", send_nothing_large },
	{ "patterns", send_patterns },
	{ "rotation", send_in_rotation },
	{ "replaced", send_replaced },
	{ "threads", send_from_threads },
	{ "contexts", send_through_contexts },
	{ "child", send_in_child },
	{ "fork", send_across_fork },
	{ "close", send_after_closing },
	{ "once", send_once_replaced },
	{ "wait", wait_to_be_killed },
	{}
};

int main(int argc, char **argv)
{
	must(argc > 1);
	setlinebuf(stdout);
	launchers_watches = watches();
	context = runtime_open(!strcmp(argv[1], "threads"));
	main_link = runtime_connect(context);
	for (int i = 1; i < argc; i++) {
		const struct scenario *scenario = scenarios;

		while (scenario->name && strcmp(scenario->name, argv[i]) != 0)
			scenario++;
		must(scenario->name);
		scenario->run();
	}
	runtime_disconnect(main_link);
	runtime_close(context);
	return 0;
}
