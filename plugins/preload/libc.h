/* SPDX-License-Identifier: MIT */
/* The functions of libc that we stand in front of. Another preloaded library may supply them. */
#ifndef USRC_PRELOAD_LIBC_H
#define USRC_PRELOAD_LIBC_H

#include <pthread.h>
#include <sys/types.h>

#include "core/util.h"

struct usrc_libc_calls {
	/* An allocator may call these while it starts, so they never lead to dlsym(). */
	long (*syscall)(long number, ...);
	void *(*mmap)(void *addr, size_t len, int prot, int flags, int fd, off_t offset);
	void *(*mmap64)(void *addr, size_t len, int prot, int flags, int fd, off_t offset);
	int (*madvise)(void *addr, size_t len, int advice);
	int (*mprotect)(void *addr, size_t len, int prot);
	int (*prctl)(int option, ...);

	int (*pkey_mprotect)(void *addr, size_t len, int prot, int key);
	int (*ioctl)(int fd, unsigned long request, ...);
	int (*fcntl)(int fd, int command, ...);
	int (*fcntl64)(int fd, int command, ...);
	int (*fallocate)(int fd, int mode, off_t offset, off_t len);
	int (*fallocate64)(int fd, int mode, off_t offset, off_t len);
	int (*posix_fallocate)(int fd, off_t offset, off_t len);
	int (*posix_fallocate64)(int fd, off_t offset, off_t len);
	int (*shmget)(key_t key, size_t size, int flags);
	int (*unshare)(int flags);
	int (*setns)(int fd, int type);
	int (*capset)(void *header, const void *data);
	pid_t (*fork)(void);
	int (*pthread_create)(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			      void *arg);
};

extern struct usrc_libc_calls usrc_libc;

/* Our constructor calls this, so that a signal handler never has to. */
void usrc_libc_find(void);

/* Gives the next function of that name. Another library's constructor may run before ours. */
#define usrc_next(name) ({				\
	if (unlikely(!READ_ONCE(usrc_libc.name)))	\
		usrc_libc_find();			\
	READ_ONCE(usrc_libc.name);			\
})

#define USRC_SYSCALL_ARGS 6
#define USRC_PRCTL_ARGS 4

/* Fills an array with the arguments after @number. As in libc, those that the caller left out are garbage. */
#define usrc_syscall_args(args, number) do {		\
	va_list list_;					\
							\
	va_start(list_, number);			\
	for (size_t i_ = 0; i_ < ARRAY_SIZE(args); i_++)\
		(args)[i_] = va_arg(list_, long);	\
	va_end(list_);					\
} while (0)

#endif
