// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/cache.h"
#include "libc.h"
#include "releaser.h"
#include "watch/fork.h"

#define NS_PER_MS 1000000ULL

/*
 * The releaser looks at the caches this often, even if nothing wakes it. Nothing reports that
 * the program has closed our descriptors, and a provider may not report a free.
 */
#define TICK_MS 1000
#define PATIENCE_NS (2 * NS_PER_MS * TICK_MS)

/* A process that has no room for a thread does not try again at every miss. */
#define RETRY_NS (100 * NS_PER_MS)

/* Small, because mlockall() locks all of it. A GPU's driver is the deepest caller. */
#define STACK_BYTES (256UL << 10)

/* So many threads can wait for an answer without waking one another. */
#define ANSWERS 64

enum state { STOPPED, RUNNING, STOPPING };

/* What goes through the pipe. Every request has the dead entries deregistered. */
struct request {
	uintptr_t addr;		/* the entries over this range go too */
	size_t len;
	bool all_idle;
	uint32_t ticket;	/* 0 if nobody waits for the answer */
};

/* A forked child finds this zero, and has no releaser. */
struct releaser {
	pthread_mutex_t lock;		/* held to start the thread, and for the next field */
	uint64_t next_try_ns;		/* after a start has failed */

	/* These two change only while the state is STOPPED. */
	struct usrc_wakeup wakeup;
	pid_t pid;			/* the child of a vfork() has another */

	/* Atomic. */
	enum state state;
	uint16_t serial;		/* counts the threads that have been started */
	pid_t tid;			/* the latest, until it is known to have gone */
	unsigned int users;		/* callers that are using @wakeup, which stays open for them */
	uint32_t last_ticket;
	uint32_t answers[ANSWERS];	/* futexes: each has the latest ticket that was done */
};

static struct releaser *releaser;

/* The processors that the program was started on. Empty if there are too many for the set. */
static cpu_set_t first_cpus;

/*
 * A process whose main thread has called pthread_exit() ends with its last thread, and the
 * releaser must never be that one. So it runs only while a keeper lives. The keepers are the
 * main thread and each thread that has had a miss. A key's destructor tells when one ends.
 */
static pthread_once_t keepers_once = PTHREAD_ONCE_INIT;
static pthread_key_t keeper_key;
static bool have_keeper_key;
static unsigned int keepers;		/* atomic */

static enum state get_state(void)
{
	return __atomic_load_n(&releaser->state, __ATOMIC_SEQ_CST);
}

static bool change_state(enum state from, enum state to)
{
	return __atomic_compare_exchange_n(&releaser->state, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

bool usrc_releaser_is_running(void)
{
	return load_acquire(&releaser) && get_state() == RUNNING;
}

/* Sleeps for a moment, with no cancellation point. Returns false once the deadline has passed. */
static bool pause_before(uint64_t deadline_ns)
{
	static const struct timespec moment = { .tv_nsec = NS_PER_MS / 10 };

	syscall(SYS_nanosleep, &moment, NULL);
	return usrc_now_ns() < deadline_ns;
}

static void release(struct usrcache *cache, const void *arg)
{
	const struct request *request = arg;

	if (request->len)
		usrcache_invalidate(cache, (void *)request->addr, request->len);
	usrcache_evict(cache, request->all_idle ? SIZE_MAX : 0, NULL);
}

static void answer(uint32_t ticket)
{
	uint32_t *word = &releaser->answers[ticket % ANSWERS];
	uint64_t deadline_ns = usrc_now_ns() + PATIENCE_NS / 10;

	/*
	 * One of the program's threads may have found the dead entries first, and still be at work.
	 * The wait is short, because among many busy threads there is always one that deregisters.
	 */
	while (load_acquire(&usrc_process->releasing) && pause_before(deadline_ns))
		;
	if ((int32_t)(ticket - READ_ONCE(*word)) > 0)
		store_release(word, ticket);
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* Does what has been asked, or just makes progress. Returns false if there is no cache left. */
static bool serve_requests(void)
{
	struct request requests[16] = {};
	size_t count = usrc_wakeup_receive(&releaser->wakeup, requests, sizeof(requests)) /
		       sizeof(*requests);
	bool has_caches = true;

	for (size_t i = 0; i < max_size(count, 1); i++) {
		has_caches = usrc_domains_visit(release, &requests[i]);
		if (requests[i].ticket)
			answer(requests[i].ticket);
	}
	return has_caches;
}

static void flush(struct usrcache *cache, const void *unused)
{
	(void)unused;
	usrcache_flush(cache);
}

static void *run(void *unused)
{
	(void)unused;
	WRITE_ONCE(releaser->tid, (pid_t)syscall(SYS_gettid));
	prctl(PR_SET_NAME, "usrcache");
	while (get_state() == RUNNING && usrc_wakeup_wait(&releaser->wakeup, TICK_MS) && serve_requests())
		;

	change_state(RUNNING, STOPPING);
	usrc_domains_visit(flush, NULL);
	while (__atomic_load_n(&releaser->users, __ATOMIC_SEQ_CST))
		pause_before(0);
	usrc_wakeup_close(&releaser->wakeup);
	change_state(STOPPING, STOPPED);
	return NULL;
}

static int add_tls_size(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

/*
 * glibc takes the program's thread-local variables out of a thread's stack. They are added up once,
 * at the start, since a forked child may find the loader's lock held for ever.
 */
static size_t tls_bytes(void)
{
	static size_t known;
	size_t total = READ_ONCE(known);

	if (!total) {
		total = 1;
		dl_iterate_phdr(add_tls_size, &total);
		WRITE_ONCE(known, total);
	}
	return total;
}

/*
 * A thread inherits its creator's processors and scheduling policy. Beside a real-time thread that
 * polls on one processor, the releaser would then never run. This changes only what differs, since
 * a seccomp filter may forbid the system calls.
 */
static void set_own_scheduling(pthread_attr_t *attr)
{
	int policy = sched_getscheduler(0);
	cpu_set_t own, cpus;

	if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_IDLE) {
		pthread_attr_setinheritsched(attr, PTHREAD_EXPLICIT_SCHED);
		pthread_attr_setschedpolicy(attr, SCHED_OTHER);
		pthread_attr_setschedparam(attr, &(struct sched_param) {});
	}
	if (sched_getaffinity(0, sizeof(own), &own))
		return;
	/* An OpenMP library may have bound the main thread before we looked, so keep these too. */
	CPU_OR(&cpus, &own, &first_cpus);
	if (!CPU_EQUAL(&cpus, &own))
		pthread_attr_setaffinity_np(attr, sizeof(cpus), &cpus);
}

/* The thread starts with every signal blocked, so it never takes one that is the program's. */
static int create_thread(bool inherits_scheduling)
{
	sigset_t all, callers;
	pthread_attr_t attr;
	pthread_t thread;
	int err;

	if (pthread_attr_init(&attr))
		return ENOMEM;
	if (!inherits_scheduling)
		set_own_scheduling(&attr);
	pthread_attr_setstacksize(&attr, STACK_BYTES + tls_bytes());
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	err = usrc_next(pthread_create)(&thread, &attr, run, NULL);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	pthread_attr_destroy(&attr);
	return err;
}

/* Needs the lock. Returns true if the thread is running. */
static bool start_thread(void)
{
	uint64_t now_ns = usrc_now_ns();
	int err;

	if (get_state() != RUNNING && now_ns < releaser->next_try_ns)
		return false;
	while (get_state() == STOPPING && pause_before(now_ns + PATIENCE_NS))
		;
	if (get_state() != STOPPED)
		return get_state() == RUNNING;

	if (!usrc_wakeup_open(&releaser->wakeup, -1)) {
		WRITE_ONCE(releaser->pid, getpid());
		/* Never 0, which is what a new domain has. */
		WRITE_ONCE(releaser->serial, releaser->serial % UINT16_MAX + 1);
		change_state(STOPPED, RUNNING);
		err = create_thread(false);
		/* The kernel has refused that policy, or those processors. */
		if (err == EPERM || err == EINVAL)
			err = create_thread(true);
		if (!err)
			return true;
		__atomic_store_n(&releaser->state, STOPPED, __ATOMIC_SEQ_CST);
		while (__atomic_load_n(&releaser->users, __ATOMIC_SEQ_CST))
			pause_before(0);
		usrc_wakeup_close(&releaser->wakeup);
	}
	releaser->next_try_ns = now_ns + RETRY_NS;
	return false;
}

/* Returns true if the wakeup is open. It then stays open until put_wakeup(). */
static bool get_wakeup(void)
{
	__atomic_fetch_add(&releaser->users, 1, __ATOMIC_SEQ_CST);
	return get_state() == RUNNING;
}

static void put_wakeup(void)
{
	__atomic_fetch_sub(&releaser->users, 1, __ATOMIC_RELEASE);
}

static void keeper_ends(void *unused)
{
	(void)unused;
	if (!__atomic_sub_fetch(&keepers, 1, __ATOMIC_SEQ_CST))
		usrc_releaser_stop();
}

static bool become_keeper(void)
{
	if (pthread_getspecific(keeper_key))
		return true;
	if (pthread_setspecific(keeper_key, &keepers))
		return false;
	__atomic_fetch_add(&keepers, 1, __ATOMIC_SEQ_CST);
	return true;
}

/* The thread that forked is the child's main thread, and its only one. */
static void count_keepers_in_child(void)
{
	WRITE_ONCE(keepers, !!pthread_getspecific(keeper_key));
	become_keeper();
}

static void make_keeper_key(void)
{
	have_keeper_key = !pthread_key_create(&keeper_key, keeper_ends) &&
			  !pthread_atfork(NULL, NULL, count_keepers_in_child);
}

static bool enlist_keeper(void)
{
	pthread_once(&keepers_once, make_keeper_key);
	return have_keeper_key && become_keeper();
}

/* Otherwise a program that makes a thread for each transfer would never have a hit. */
static __attribute__((__constructor__)) void enlist_main_thread(void)
{
	enlist_keeper();
}

static __attribute__((__constructor__)) void note_how_the_program_starts(void)
{
	tls_bytes();
	sched_getaffinity(0, sizeof(first_cpus), &first_cpus);
}

/* Needs the lock. The domains share one open of the device, unless the program has closed it. */
static bool listen_to(struct usrc_domain *domain)
{
	struct usrc_device *device = usrc_client_device(&domain->cache->client);
	bool listening = get_wakeup() && (!device || !usrc_device_is_open(device) ||
					  !usrc_wakeup_add_device(&releaser->wakeup, device->fd));

	put_wakeup();
	if (listening)
		WRITE_ONCE(domain->releaser_serial, releaser->serial);
	return listening;
}

/* A releaser that is running now has yet to empty the caches, so it will see the new entry. */
static bool run_for(struct usrc_domain *domain)
{
	bool running;

	if (!enlist_keeper() || !usrc_fork_singleton((void **)&releaser, sizeof(*releaser)))
		return false;
	if (get_state() == RUNNING && READ_ONCE(domain->releaser_serial) == READ_ONCE(releaser->serial))
		return true;
	pthread_mutex_lock(&releaser->lock);
	running = start_thread() && listen_to(domain);
	pthread_mutex_unlock(&releaser->lock);
	return running;
}

/* The releaser itself can come here, through an allocator, and so can the child of a vfork(). */
static bool may_ask(void)
{
	return load_acquire(&releaser) && READ_ONCE(releaser->pid) == getpid() &&
	       READ_ONCE(releaser->tid) != syscall(SYS_gettid);
}

/* A releaser that ends answers nobody, but it empties the caches. */
static void wait_for_answer(uint32_t ticket)
{
	static const struct timespec a_while = { .tv_nsec = 10 * NS_PER_MS };
	uint32_t *word = &releaser->answers[ticket % ANSWERS], seen;
	uint16_t serial = READ_ONCE(releaser->serial);
	uint64_t deadline_ns = usrc_now_ns() + PATIENCE_NS;

	while ((int32_t)(ticket - (seen = load_acquire(word))) > 0 && get_state() != STOPPED &&
	       READ_ONCE(releaser->serial) == serial && usrc_now_ns() < deadline_ns)
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &a_while);
}

static bool ask(struct request request, bool wait)
{
	int saved_errno = errno;

	if (!load_acquire(&releaser) || get_state() == STOPPED || !may_ask())
		return false;
	while (wait && !request.ticket)
		request.ticket = __atomic_add_fetch(&releaser->last_ticket, 1, __ATOMIC_RELAXED);
	if (get_wakeup())
		usrc_wakeup_send(&releaser->wakeup, &request, sizeof(request));
	put_wakeup();
	if (wait)
		wait_for_answer(request.ticket);
	errno = saved_errno;
	return true;
}

bool usrc_releaser_take_over(struct usrc_domain *domain)
{
	int saved_errno = errno;
	bool running = run_for(domain);

	if (!running)
		usrcache_flush(domain->cache);
	/* A get that has read the module's reports deregisters only a few of the dead. */
	else if (!is_quiet(domain->cache))
		ask((struct request) {}, false);
	errno = saved_errno;
	return running;
}

void usrc_release_dead(void)
{
	ask((struct request) {}, true);
}

bool usrc_release_idle(void)
{
	return ask((struct request) { .all_idle = true }, true);
}

void usrc_release_range(uintptr_t addr, size_t len, bool wait)
{
	/* usrcache_invalidate() takes no range that starts at 0, or wraps. */
	addr = max_size(addr, 1);
	ask((struct request) { .addr = addr, .len = min_size(len, UINTPTR_MAX - addr) }, wait);
}

/* A thread goes on counting against limits, and for unshare(), for a moment after its end. */
static bool has_gone(void)
{
	pid_t tid = READ_ONCE(releaser->tid);

	if (get_state() != STOPPED || (tid && !syscall(SYS_tgkill, releaser->pid, tid, 0)))
		return false;
	/*
	 * The kernel frees a thread's id just before it takes the thread out of its process. It does
	 * both under its lock on the list of tasks, for which this call waits.
	 */
	if (tid)
		getpriority(PRIO_PGRP, 0);
	__atomic_compare_exchange_n(&releaser->tid, &tid, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	return true;
}

bool usrc_releaser_stop(void)
{
	int saved_errno = errno;
	bool was_there = may_ask() && !has_gone();

	if (was_there) {
		uint64_t deadline_ns = usrc_now_ns() + PATIENCE_NS;

		if (get_wakeup() && change_state(RUNNING, STOPPING))
			usrc_wakeup_send(&releaser->wakeup, &(struct request) {}, sizeof(struct request));
		put_wakeup();
		/* Another thread's miss may start the next releaser before we have looked. */
		while (!has_gone() && get_state() != RUNNING && pause_before(deadline_ns))
			;
	}
	errno = saved_errno;
	return was_there;
}

void usrc_releaser_before_thread_exit(void)
{
	if (may_ask() && pthread_getspecific(keeper_key) && !pthread_setspecific(keeper_key, NULL))
		keeper_ends(NULL);
}
