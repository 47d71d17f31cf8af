/* SPDX-License-Identifier: GPL-2.0-only */
/* The scenarios of the sender. Each prints what it saw, and guarded.sh judges that. */
#ifndef SENDER_H
#define SENDER_H

#include "runtime.h"

#define MESSAGE_BYTES (64UL << 10)

extern struct context *context;
extern struct link *main_link;

/* Fills @from, sends it to @to, and tells whether those bytes came. Each call needs a new @seed. */
bool arrives(struct link *link, char *from, char *to, size_t len, uint64_t seed);

/* A way that no runtime's hooks can see. */
void drop_pages(char *buffer, size_t len);

/* How often the kernel has registered memory for the main thread, and has made a watch for it. */
long registrations(void);
long watches(void);

void send_nothing_large(void);
void send_patterns(void);
void send_in_rotation(void);
void send_replaced(void);
void send_from_threads(void);
void send_through_contexts(void);
void send_in_child(void);
void send_across_fork(void);
void send_after_closing(void);
void send_once_replaced(void);
void wait_to_be_killed(void);

#endif
