// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "watch/wakeup.h"

enum { READ_END, WRITE_END };

static int poll_for_input(const struct usrc_wakeup *wakeup, int operation, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(wakeup->poll_fd, operation, fd, &event);
}

static bool end_is_ours(const struct usrc_wakeup *wakeup, int end)
{
	struct stat file;

	return !fstat(wakeup->pipe[end], &file) && file.st_dev == wakeup->dev &&
	       file.st_ino == wakeup->ino;
}

/* No other epoll set has our pipe in it. */
static bool poll_fd_is_ours(const struct usrc_wakeup *wakeup)
{
	return end_is_ours(wakeup, READ_END) &&
	       !poll_for_input(wakeup, EPOLL_CTL_MOD, wakeup->pipe[READ_END]);
}

static bool is_intact(const struct usrc_wakeup *wakeup)
{
	return poll_fd_is_ours(wakeup) && end_is_ours(wakeup, WRITE_END);
}

/* Both ends, because writing to a pipe that has no reader raises SIGPIPE. */
static bool pipe_is_ours(const struct usrc_wakeup *wakeup)
{
	return end_is_ours(wakeup, READ_END) && end_is_ours(wakeup, WRITE_END);
}

void usrc_wakeup_close(struct usrc_wakeup *wakeup)
{
	if (!wakeup->open)
		return;
	if (poll_fd_is_ours(wakeup))
		syscall(SYS_close, wakeup->poll_fd);
	for (int end = READ_END; end <= WRITE_END; end++)
		if (end_is_ours(wakeup, end))
			syscall(SYS_close, wakeup->pipe[end]);
	wakeup->open = false;
}

int usrc_wakeup_open(struct usrc_wakeup *wakeup, int device_fd)
{
	struct stat file;
	int err;

	if (wakeup->open && is_intact(wakeup))
		return 0;
	usrc_wakeup_close(wakeup);

	if (pipe2(wakeup->pipe, O_CLOEXEC | O_NONBLOCK))
		return -errno;
	wakeup->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (wakeup->poll_fd >= 0 && !fstat(wakeup->pipe[READ_END], &file) &&
	    !poll_for_input(wakeup, EPOLL_CTL_ADD, wakeup->pipe[READ_END]) &&
	    (device_fd < 0 || !poll_for_input(wakeup, EPOLL_CTL_ADD, device_fd))) {
		wakeup->dev = file.st_dev;
		wakeup->ino = file.st_ino;
		wakeup->signalled = false;
		wakeup->open = true;
		return 0;
	}
	err = -errno;
	if (wakeup->poll_fd >= 0)
		syscall(SYS_close, wakeup->poll_fd);
	syscall(SYS_close, wakeup->pipe[READ_END]);
	syscall(SYS_close, wakeup->pipe[WRITE_END]);
	return err;
}

void usrc_wakeup_toggle(struct usrc_wakeup *wakeup)
{
	char byte = 0;

	if (!pipe_is_ours(wakeup)) {
		usrc_wakeup_close(wakeup);
		return;
	}
	if (wakeup->signalled)
		syscall(SYS_read, wakeup->pipe[READ_END], &byte, 1);
	else
		syscall(SYS_write, wakeup->pipe[WRITE_END], &byte, 1);
	wakeup->signalled = !wakeup->signalled;
}

/* Edge-triggered, so that a report which nobody reads cannot keep the waiter awake. */
int usrc_wakeup_add_device(const struct usrc_wakeup *wakeup, int device_fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	if (!poll_fd_is_ours(wakeup))
		return -EBADF;
	return epoll_ctl(wakeup->poll_fd, EPOLL_CTL_ADD, device_fd, &event) && errno != EEXIST ? -errno : 0;
}

bool usrc_wakeup_wait(const struct usrc_wakeup *wakeup, int timeout_ms)
{
	struct epoll_event events[4];

	return is_intact(wakeup) &&
	       (epoll_wait(wakeup->poll_fd, events, ARRAY_SIZE(events), timeout_ms) >= 0 || errno == EINTR);
}

void usrc_wakeup_send(const struct usrc_wakeup *wakeup, const void *message, size_t size)
{
	if (pipe_is_ours(wakeup))
		syscall(SYS_write, wakeup->pipe[WRITE_END], message, size);
}

size_t usrc_wakeup_receive(const struct usrc_wakeup *wakeup, void *messages, size_t size)
{
	long bytes = end_is_ours(wakeup, READ_END) ?
		     syscall(SYS_read, wakeup->pipe[READ_END], messages, size) : 0;

	return bytes > 0 ? bytes : 0;
}
