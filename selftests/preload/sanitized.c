// SPDX-License-Identifier: GPL-2.0-only
/* A program of one thread, linked to ThreadSanitizer. Its child does what it does, and starts a thread. */
#include <pthread.h>
#include <stdio.h>

#include "job.h"

static void *do_nothing(void *arg)
{
	return arg;
}

static void use_and_free(void)
{
	for (int i = 0; i < 20; i++) {
		must(!munmap(leave_idle(map_anon(NULL, PAGE), PAGE, IBV_ACCESS_LOCAL_WRITE), PAGE));
		must(soon(!pinned()));
	}
}

static void be_child(void)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL));
	use_and_free();
}

int main(void)
{
	int status;

	use_and_free();
	status = in_child(be_child());
	printf("1..1\n%sok 1 a program with ThreadSanitizer can fork\n", status ? "not " : "");
	return !!status;
}
