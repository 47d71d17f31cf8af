// SPDX-License-Identifier: GPL-2.0-only
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "busy_heap.h"
#include "core/util.h"
#include "helpers/util.h"

#define LARGE_BYTES (1UL << 20)
#define OBJECT_BYTES 24
#define NR_OBJECTS (LARGE_BYTES / OBJECT_BYTES / 2)

/*
 * The kernel copies a mapping of this size after the heap and before libc's data, which widens the
 * race. Its end is the other thread's stack, so that this thread can run on meanwhile.
 */
#define BALLAST_BYTES (16UL << 20)
#define STACK_BYTES (2UL << 20)

struct objects {
	void *all[NR_OBJECTS];
	bool started, forked;
};

static void *free_objects(void *arg)
{
	struct objects *objects = arg;

	for (size_t i = 0; i < NR_OBJECTS; i++) {
		free(objects->all[i]);
		if (i == 100)
			WRITE_ONCE(objects->started, true);
		for (int work = 0; work < 2000 && !READ_ONCE(objects->forked); work++)
			;
	}
	return NULL;
}

static bool child_heap_is_torn(struct objects *objects, char *stack)
{
	pthread_attr_t attr;
	pthread_t thread;
	pid_t child;

	objects->started = false;
	objects->forked = false;
	must(!pthread_attr_init(&attr) && !pthread_attr_setstack(&attr, stack, STACK_BYTES));
	must(!pthread_create(&thread, &attr, free_objects, objects) && !pthread_attr_destroy(&attr));
	while (!READ_ONCE(objects->started))
		sched_yield();
	child = fork();
	if (!child) {
		/* This walks every free chunk. */
		malloc_trim(0);
		_exit(0);
	}
	WRITE_ONCE(objects->forked, true);
	must(child > 0 && !pthread_join(thread, NULL));
	return wait_for(child);
}

/* Shrinks a large buffer that has been registered, and lets objects take the rest of its memory. */
static void *hold_among_objects(const struct registrar *registrar, struct objects *objects, char **page)
{
	char *large = malloc(LARGE_BYTES);

	must(large);
	registrar->put(registrar->get(large, LARGE_BYTES));
	*page = realloc(large, PAGE);
	must(*page);
	for (size_t i = 0; i < NR_OBJECTS; i++)
		objects->all[i] = malloc(OBJECT_BYTES);
	return registrar->get(*page, PAGE);
}

int count_torn_heaps(const struct registrar *registrar, int rounds)
{
	static struct objects objects;
	char *ballast = map_anon(NULL, BALLAST_BYTES);
	int torn = 0;

	must(!madvise(ballast, BALLAST_BYTES, MADV_NOHUGEPAGE));
	for (size_t i = 0; i < BALLAST_BYTES; i += PAGE)
		ballast[i] = 1;
	/* The large buffer comes from the heap, and its pages stay there. */
	mallopt(M_MMAP_THRESHOLD, 2 * LARGE_BYTES);
	mallopt(M_TRIM_THRESHOLD, 8 * LARGE_BYTES);
	for (int round = 0; round < rounds; round++) {
		char *page;
		void *held = hold_among_objects(registrar, &objects, &page);

		torn += child_heap_is_torn(&objects, ballast + BALLAST_BYTES - STACK_BYTES);
		registrar->put(held);
		free(page);
	}
	must(!munmap(ballast, BALLAST_BYTES));
	return torn;
}
