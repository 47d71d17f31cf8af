// SPDX-License-Identifier: GPL-2.0-only
/* Replaced pages among threads, contexts and children, and in a process that ends badly. */
#include <pthread.h>
#include <string.h>

#include "sender.h"

#define THREADS 4
#define ROUNDS 20

struct sender {
	struct link *link;
	char *buffer, *inbox;
	uint64_t seed;
	int wrong;
	pthread_t thread;
};

static struct sender make_sender(struct link *link)
{
	return (struct sender) {
		.link = link,
		.buffer = map_apart(MESSAGE_BYTES),
		.inbox = map_apart(MESSAGE_BYTES),
	};
}

static void send_once(struct sender *sender)
{
	sender->wrong += !arrives(sender->link, sender->buffer, sender->inbox, MESSAGE_BYTES,
				  ++sender->seed);
}

static void send_anew(struct sender *sender)
{
	drop_pages(sender->buffer, MESSAGE_BYTES);
	send_once(sender);
}

static void *send_rounds(void *sender)
{
	for (int i = 0; i < ROUNDS; i++) {
		send_once(sender);
		send_anew(sender);
	}
	return NULL;
}

/* Whichever thread looks first reads the deaths of all the others' buffers. */
void send_from_threads(void)
{
	struct sender senders[THREADS];
	int wrong = 0;

	for (int i = 0; i < THREADS; i++)
		senders[i] = make_sender(runtime_connect(context));
	for (int i = 0; i < THREADS; i++)
		must(!pthread_create(&senders[i].thread, NULL, send_rounds, &senders[i]));
	for (int i = 0; i < THREADS; i++) {
		must(!pthread_join(senders[i].thread, NULL));
		wrong += senders[i].wrong;
	}
	for (int i = 0; i < THREADS; i++)
		runtime_disconnect(senders[i].link);
	printf("threads: %d replacements, %d wrong\n", THREADS * ROUNDS, wrong);
}

/* The second cache's stale entry must neither be forgotten, nor cost the first its new one. */
void send_through_contexts(void)
{
	struct context *other = runtime_open(false);
	struct sender first = make_sender(main_link), second = first;
	long before;

	second.link = runtime_connect(other);
	second.seed = 100;
	send_once(&first);
	send_once(&second);
	before = registrations();
	send_anew(&first);
	for (int i = 0; i < 3; i++)
		send_once(&first);
	send_once(&second);
	before = registrations() - before;

	/* A context that ends takes nothing from the other. */
	runtime_disconnect(second.link);
	runtime_close(other);
	send_anew(&first);
	printf("contexts: 3 replacements, %d wrong, %ld registrations\n", first.wrong + second.wrong,
	       before);
}

static int send_twice(struct link *link)
{
	struct sender sender = make_sender(link);

	send_once(&sender);
	send_anew(&sender);
	return sender.wrong;
}

static void be_child(void)
{
	printf("child: 1 replacement, %d wrong\n", send_twice(runtime_connect(runtime_open(false))));
}

/* No runtime works in a child while its parent has a context open, so the parent closes its own. */
void send_in_child(void)
{
	runtime_disconnect(main_link);
	runtime_close(context);
	must(!in_child(be_child()));
	context = runtime_open(false);
	main_link = runtime_connect(context);
}

void send_across_fork(void)
{
	struct sender sender = make_sender(main_link);

	send_once(&sender);
	must(!in_child());
	send_once(&sender);
	send_anew(&sender);
	printf("fork: 1 replacement, %d wrong\n", sender.wrong);
}

void send_after_closing(void)
{
	struct sender sender = make_sender(main_link);

	send_once(&sender);
	for (int fd = 0; fd < 256; fd++) {
		char path[32], target[sizeof(USRCACHE_DEVICE) + 1] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 && !strcmp(target, USRCACHE_DEVICE))
			close(fd);
	}
	send_anew(&sender);
	printf("closed: %d wrong\n", sender.wrong);
}

void send_once_replaced(void)
{
	printf("once: %d wrong\n", send_twice(main_link));
}

void wait_to_be_killed(void)
{
	puts("waiting");
	pause();
}
