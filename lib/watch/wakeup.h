/* SPDX-License-Identifier: MIT */
/*
 * A descriptor for the program to poll: an epoll set of the device, for work that waits
 * in the module, and of a pipe, for work that waits in the library.
 *
 * The program may have closed any of them, so each is checked before it is used. That
 * is why it is a pipe: unlike an eventfd, it has an inode number of its own.
 */
#ifndef USRC_WAKEUP_H
#define USRC_WAKEUP_H

#include <sys/types.h>

#include "core/util.h"

/* Zero means closed. The client's lock guards it. */
struct usrc_wakeup {
	bool open;
	bool signalled;
	int poll_fd, pipe[2];
	dev_t dev;
	ino_t ino;
};

#pragma GCC visibility push(hidden)

/* Opens it, unless it is open and intact. @device_fd may be negative. Returns 0 or an errno. */
int usrc_wakeup_open(struct usrc_wakeup *wakeup, int device_fd);
void usrc_wakeup_close(struct usrc_wakeup *wakeup);
void usrc_wakeup_toggle(struct usrc_wakeup *wakeup);

/*
 * The rest are for a thread of our own that does the polling, and use the pipe for messages in
 * place of usrc_wakeup_set(). They need no lock, but the caller must keep the wakeup open.
 */

/* From now on each change that the device reports ends one wait. Returns 0 or an errno. */
int usrc_wakeup_add_device(const struct usrc_wakeup *wakeup, int device_fd);

/* Sleeps until there may be work. Returns false if the program has closed a descriptor. */
bool usrc_wakeup_wait(const struct usrc_wakeup *wakeup, int timeout_ms);

/* A message is lost if the pipe is full or closed, but is never split. Neither call blocks. */
void usrc_wakeup_send(const struct usrc_wakeup *wakeup, const void *message, size_t size);
size_t usrc_wakeup_receive(const struct usrc_wakeup *wakeup, void *messages, size_t size);

#pragma GCC visibility pop

/* Says whether work waits in the library. */
static inline void usrc_wakeup_set(struct usrc_wakeup *wakeup, bool signalled)
{
	if (wakeup->open && wakeup->signalled != signalled)
		usrc_wakeup_toggle(wakeup);
}

#endif
