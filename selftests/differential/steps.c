// SPDX-License-Identifier: GPL-2.0-only
/* What the program can do in one step. */
#include <linux/mempolicy.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "program.h"

bool step_tried_again;

/* The kernel may find a page busy, or a task not quite gone, even with no cache. */
#define patiently(failed) ({							\
	int err_;								\
	for (int i_ = 0; (err_ = (failed) ? errno : 0) && i_ < 50; i_++) {	\
		step_tried_again = true;					\
		usleep(10000);							\
	}									\
	err_;									\
})

#define MAX_QUEUES 8

static struct buffer buffers[NR_BUFFERS];

static struct {
	struct region region;
	const struct buffer *buffer;
} held[NR_HELD];

/* Puts what is held of one buffer, or with NULL of all. */
static void put_held(const struct buffer *buffer)
{
	for (int i = 0; i < NR_HELD; i++)
		if (!buffer || held[i].buffer == buffer)
			must(!region_put(&held[i].region));
}

/* Only the first buffers may be huge, so the pool always has enough for a bare run. */
static int renew(struct buffer *buffer, struct dice *dice)
{
	bool is_huge = buffer < buffers + NR_HUGE_PAGES && !one_in(dice, 4);

	put_held(buffer);
	buffer_free(buffer);
	return buffer_allocate(buffer, is_huge ? BUFFER_HUGE + roll(dice, 2) : roll(dice, BUFFER_HUGE), dice);
}

static struct buffer *any_buffer(struct dice *dice)
{
	struct buffer *buffer = &buffers[roll(dice, NR_BUFFERS)];
	struct dice spare = { dice_bits(dice) };

	if (!buffer->len)
		renew(buffer, &spare);
	return buffer;
}

static int transfer_from(const struct buffer *buffer, struct dice *dice)
{
	struct region region;
	int err = region_get_slice(&region, buffer, dice);

	if (err)
		return err;
	err = region_transfer(&region, dice);
	return region_put(&region) ?: err;
}

static int transfer(struct dice *dice)
{
	return transfer_from(any_buffer(dice), dice);
}

/* Uses a registration that has been held through other steps, and takes another in its place. */
static int hold(struct dice *dice)
{
	size_t i = roll(dice, NR_HELD);
	struct dice spare = { dice_bits(dice) };
	struct region *region = &held[i].region;
	int err = region->mr ? region_transfer(region, &spare) : 0;

	must(!region_put(region));
	held[i].buffer = any_buffer(dice);
	return err ?: region_get_slice(region, held[i].buffer, dice);
}

static int reallocate(struct dice *dice)
{
	return renew(&buffers[roll(dice, NR_BUFFERS)], dice);
}

/* The second request is the same as the first, so a cache that misses the change has a hit. */
static int transfer_around_change(struct buffer *buffer, struct dice *dice)
{
	struct dice same = *dice;

	return transfer_from(buffer, dice) ?: buffer_replace_pages(buffer, dice) ?: transfer_from(buffer, &same);
}

static int replace_pages(struct dice *dice)
{
	struct buffer *buffer = any_buffer(dice);

	put_held(buffer);
	return transfer_around_change(buffer, dice);
}

static int trim_heap(struct dice *dice)
{
	(void)dice;
	malloc_trim(0);
	return 0;
}

/* Gives a mapping that has just been used, and of which nothing is held. NULL if it cannot. */
static struct buffer *used_mapping(struct dice *dice, int *err)
{
	struct buffer *buffer = any_buffer(dice);

	put_held(NULL);
	*err = transfer_from(buffer, dice);
	return *err || buffer->kind == BUFFER_HEAP || buffer->kind >= BUFFER_HUGE ? NULL : buffer;
}

static int write_protect(struct dice *dice)
{
	struct region region;
	int err;
	struct buffer *buffer = used_mapping(dice, &err);

	if (!buffer)
		return err;
	runtime_evict();
	must(!mprotect(buffer->addr, buffer->len, PROT_READ));
	err = region_get(&region, buffer->addr, buffer->len, IBV_ACCESS_LOCAL_WRITE) ? 0 : WRONG_RESULT;
	must(!region_put(&region) && !mprotect(buffer->addr, buffer->len, PROT_READ | PROT_WRITE));
	return err;
}

static int lock_memory(struct dice *dice)
{
	int err;
	struct buffer *buffer = used_mapping(dice, &err);

	if (!buffer)
		return err;
	return mlock(buffer->addr, buffer->len) || munlock(buffer->addr, buffer->len) ? errno : 0;
}

static bool move_page(void *page, int node)
{
	int status;

	*(volatile char *)page = 1;
	errno = EBUSY;
	return !syscall(SYS_move_pages, 0, 1, &page, &node, &status, MPOL_MF_MOVE) && status == node;
}

/* To both nodes in turn, so that the pages have to move wherever they began. */
static int migrate(struct dice *dice)
{
	int err;
	struct buffer *buffer = used_mapping(dice, &err);
	bool binds = one_in(dice, 2);

	if (!buffer)
		return err;
	runtime_evict();
	for (int node = 0; node < 2 && !err; node++) {
		unsigned long mask = 1UL << node;

		err = patiently(binds ? syscall(SYS_mbind, buffer->addr, buffer->len, MPOL_BIND, &mask, 64,
						MPOL_MF_MOVE | MPOL_MF_STRICT) :
				!move_page(buffer->addr + buffer->len - PAGE, node));
	}
	return err;
}

static int collapse(struct dice *dice)
{
	char *area = map_anon(NULL, 2 * HUGE_PAGE);
	struct buffer buffer = { BUFFER_ANONYMOUS, area + -(uintptr_t)area % HUGE_PAGE, 8 * PAGE };
	int err = transfer_from(&buffer, dice);

	runtime_evict();
	err = err ?: patiently(madvise(buffer.addr, HUGE_PAGE, MADV_COLLAPSE));
	err = err ?: transfer_from(&buffer, dice);
	must(!munmap(area, 2 * HUGE_PAGE));
	return err;
}

/* Registers nearly all that the memlock limit allows, with or without a flag that no cache serves. */
static int register_large(struct dice *dice)
{
	size_t len = (limits.memlock ?: 4 * MIB) - 2 * MAX_TRANSFER_BYTES;
	char *addr = map_anon(NULL, len);
	struct region region;
	int err;

	put_held(NULL);
	err = region_get(&region, addr, len, IBV_ACCESS_LOCAL_WRITE | (one_in(dice, 2) ? IBV_ACCESS_MW_BIND : 0));
	err = err ?: region_transfer(&region, dice);
	must(!region_put(&region) && !munmap(addr, len));
	return err;
}

static int make_queues(struct dice *dice)
{
	struct ibv_cq *cqs[MAX_QUEUES];
	size_t wanted = 1 + roll(dice, MAX_QUEUES), made = 0;
	int err;

	runtime_evict();
	while (made < wanted && (cqs[made] = ibv_create_cq(job_pd()->context, 4, NULL, NULL, 0)))
		made++;
	err = made < wanted ? errno : 0;
	while (made)
		must(!ibv_destroy_cq(cqs[--made]));
	return err;
}

static void touch(char *addr, size_t len)
{
	for (size_t i = 0; i < len; i += PAGE)
		addr[i] = 1;
}

/* Frees a buffer that it has used, and then needs that memory. The fault is an OOM kill. */
static int fill_memory(struct dice *dice)
{
	size_t len = limits.memory / 5, room;
	struct region region;
	char *addr;
	int err;

	if (!limits.memory || limits.memlock)
		return 0;
	room = limits.memory - read_number(JOB_CGROUP "/memory.current") - len / 2;
	addr = map_anon(NULL, len);
	err = region_get(&region, addr, len, IBV_ACCESS_LOCAL_WRITE) ?: region_transfer(&region, dice);
	must(!region_put(&region) && !munmap(addr, len));
	runtime_progress();
	addr = map_anon(NULL, room);
	touch(addr, room);
	must(!munmap(addr, room));
	return err;
}

struct worker {
	pthread_t thread;
	struct dice dice;
	int err;
};

/* Held until every worker has been made, so that all of them count against a limit at once. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct dice *dice = &worker->dice;
	struct buffer buffer;

	pthread_mutex_lock(&start_lock);
	pthread_mutex_unlock(&start_lock);
	for (int i = 0; i < 3 && !worker->err; i++) {
		worker->err = buffer_allocate(&buffer, roll(dice, BUFFER_HUGE), dice) ?:
			      transfer_around_change(&buffer, dice);
		buffer_free(&buffer);
	}
	return (void *)syscall(SYS_gettid);
}

static int start_thread(pthread_t *thread, void *(*fn)(void *), void *arg)
{
	return patiently((errno = pthread_create(thread, NULL, fn, arg)));
}

/*
 * A thread still counts for a moment after it has been joined, and would make a later step try
 * again. So each thread returns its id.
 */
static void join_thread(pthread_t thread)
{
	void *tid;

	must(!pthread_join(thread, &tid));
	while (!syscall(SYS_tgkill, getpid(), (long)tid, 0))
		usleep(100);
	/* The kernel frees the id first. This call waits for the lock under which it does the rest. */
	getpriority(PRIO_PGRP, 0);
}

static int use_threads(struct dice *dice)
{
	struct worker workers[NR_THREADS] = {};
	int started = 0, err = 0;

	put_held(NULL);
	pthread_mutex_lock(&start_lock);
	while (started < NR_THREADS && !err) {
		workers[started].dice.state = dice_bits(dice);
		err = start_thread(&workers[started].thread, work, &workers[started]);
		started += !err;
	}
	pthread_mutex_unlock(&start_lock);
	while (started--) {
		join_thread(workers[started].thread);
		err = err ?: workers[started].err;
	}
	return err;
}

/* Another thread keeps setting these in turn, so the first is never behind the second. */
struct counters {
	unsigned long *first, *second;
	bool stop;
};

static void *count(void *arg)
{
	struct counters *counters = arg;

	for (unsigned long i = 1; !READ_ONCE(counters->stop); i++) {
		store_release(counters->first, i);
		store_release(counters->second, i);
	}
	return (void *)syscall(SYS_gettid);
}

/*
 * The child must see memory as it was at one moment. The kernel copies a pinned page while the
 * parent's threads run on, so one counter is in a page that has been registered, and the other not.
 */
static int fork_beside_thread(struct dice *dice)
{
	size_t len = MAX_BUFFER_BYTES;
	char *area = map_anon(NULL, len);
	struct counters counters = { (unsigned long *)area, (unsigned long *)(area + len) - 1, false };
	struct buffer buffer = { BUFFER_ANONYMOUS, area, PAGE };
	pthread_t thread;
	pid_t child;
	int err;

	put_held(NULL);
	touch(area, len);
	err = transfer_from(&buffer, dice);
	*counters.first = 0;
	err = err ?: start_thread(&thread, count, &counters);
	if (!err) {
		while (!load_acquire(counters.second))
			sched_yield();
		err = patiently((child = fork()) < 0);
		if (!child)
			_exit(*counters.first < *counters.second);
		WRITE_ONCE(counters.stop, true);
		join_thread(thread);
		err = err ?: wait_for(child) ? WRONG_RESULT : 0;
	}
	must(!munmap(area, len));
	return err;
}

/* What is held stays held, and the later steps use it. */
static int fork_alone(struct dice *dice)
{
	pid_t child;
	int err;

	/* The kernel copies a huge page that is pinned, and the pool may have none to spare. */
	for (int i = 0; i < NR_HUGE_PAGES; i++)
		put_held(&buffers[i]);
	err = patiently((child = fork()) < 0);
	if (!child)
		_exit(!malloc(1 + roll(dice, MAX_BUFFER_BYTES)));
	return err ?: wait_for(child) ? WRONG_RESULT : 0;
}

/* The signal ends the process if any thread has it unblocked. */
static int wait_for_signal(struct dice *dice)
{
	sigset_t set;
	int err;

	(void)dice;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	must(!pthread_sigmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGUSR1));
	err = patiently(sigtimedwait(&set, NULL, &(struct timespec) {}) != SIGUSR1);
	must(!pthread_sigmask(SIG_UNBLOCK, &set, NULL));
	return err;
}

/* Like a new user namespace, this needs a process of one thread. It changes nothing. */
static int be_single_threaded(struct dice *dice)
{
	(void)dice;
	return patiently(unshare(CLONE_THREAD));
}

#define STEP(fn, weight) { #fn, fn, weight }

static const struct step steps[] = {
	STEP(transfer, 60), STEP(hold, 10), STEP(reallocate, 12), STEP(replace_pages, 15),
	STEP(trim_heap, 1), STEP(write_protect, 3), STEP(lock_memory, 1), STEP(migrate, 3),
	STEP(collapse, 1), STEP(register_large, 1), STEP(make_queues, 3), STEP(fill_memory, 1),
	STEP(use_threads, 2), STEP(fork_beside_thread, 1), STEP(fork_alone, 1), STEP(wait_for_signal, 1),
	STEP(be_single_threaded, 1),
};

const struct step *step_choose(struct dice *dice)
{
	const struct step *step = steps;
	unsigned int total = 0, chosen;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		total += steps[i].weight;
	for (chosen = roll(dice, total); chosen >= step->weight; step++)
		chosen -= step->weight;
	return step;
}
