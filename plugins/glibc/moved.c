// SPDX-License-Identifier: MIT
/*
 * The functions that glibc has moved into libc.so.6 from its other libraries, and
 * _dl_find_object(). Linking to one would demand the new glibc, and linking to its old version
 * would load libpthread and libdl into every process. So each is defined here, hidden, and calls
 * the first definition among the objects that the process has when we start.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/loaded.h"
#include "elf/object.h"

static struct {
	void *dladdr, *dlerror, *dlopen, *dlsym, *dlvsym, *_dl_find_object, *fstat, *mknod, *stat;
	void *pthread_attr_setaffinity_np, *pthread_attr_setstacksize, *pthread_condattr_setclock;
	void *pthread_getspecific, *pthread_key_create, *pthread_key_delete, *pthread_once, *pthread_setspecific;
} found;

static bool has_searched;

static void find(const struct dl_phdr_info *object, const char *name, void **function)
{
	if (!READ_ONCE(*function))
		WRITE_ONCE(*function, usrc_object_symbol(object, name));
}

#define FIND(name) find(object, #name, &found.name)

static int search_object(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	FIND(dladdr);
	FIND(dlerror);
	FIND(dlopen);
	FIND(dlsym);
	FIND(dlvsym);
	FIND(_dl_find_object);
	FIND(fstat);
	FIND(mknod);
	FIND(stat);
	FIND(pthread_attr_setaffinity_np);
	FIND(pthread_attr_setstacksize);
	FIND(pthread_condattr_setclock);
	FIND(pthread_getspecific);
	FIND(pthread_key_create);
	FIND(pthread_key_delete);
	FIND(pthread_once);
	FIND(pthread_setspecific);
	return 0;
}

/*
 * No later call takes the dynamic linker's lock, which a forked child may find held. An earlier
 * call comes from another constructor. That lock keeps two threads' searches apart.
 */
static __attribute__((__constructor__)) void search_once(void)
{
	if (likely(load_acquire(&has_searched)))
		return;
	dl_iterate_phdr(search_object, NULL);
	store_release(&has_searched, true);
}

/* Calls the process's function @name. If there is none, it gives @otherwise. */
#define call_or(otherwise, name, ...) ({			\
	__typeof__(&name) function_;				\
								\
	search_once();						\
	function_ = (__typeof__(&name))READ_ONCE(found.name);	\
	function_ ? function_(__VA_ARGS__) : (otherwise);	\
})

int dladdr(const void *addr, Dl_info *info)
{
	return call_or(0, dladdr, addr, info);
}

char *dlerror(void)
{
	return call_or(NULL, dlerror);
}

void *dlopen(const char *file, int mode)
{
	return call_or(NULL, dlopen, file, mode);
}

void *dlsym(void *library, const char *name)
{
	return call_or(NULL, dlsym, library, name);
}

void *dlvsym(void *library, const char *name, const char *version)
{
	return call_or(NULL, dlvsym, library, name, version);
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
int _dl_find_object(void *addr, struct dl_find_object *result)
{
	return call_or(USRC_NO_FIND_OBJECT, _dl_find_object, addr, result);
}
#endif

/*
 * Older headers turn these into calls that glibc 2.17 has. A preloaded file system must see them, as it
 * sees open(). On these processors the struct is the kernel's.
 */
#if __GLIBC_PREREQ(2, 33) && (defined(__x86_64__) || defined(__aarch64__) || defined(__powerpc64__))
int stat(const char *path, struct stat *status)
{
	return call_or((int)syscall(SYS_newfstatat, (long)AT_FDCWD, path, status, 0L), stat, path, status);
}

int fstat(int fd, struct stat *status)
{
	return call_or((int)syscall(SYS_fstat, (long)fd, status), fstat, fd, status);
}

int mknod(const char *path, mode_t mode, dev_t device)
{
	return call_or((int)syscall(SYS_mknodat, (long)AT_FDCWD, path, (long)mode, device), mknod, path, mode, device);
}
#endif

int pthread_attr_setaffinity_np(pthread_attr_t *attr, size_t size, const cpu_set_t *set)
{
	return call_or(ENOSYS, pthread_attr_setaffinity_np, attr, size, set);
}

int pthread_attr_setstacksize(pthread_attr_t *attr, size_t size)
{
	return call_or(ENOSYS, pthread_attr_setstacksize, attr, size);
}

int pthread_condattr_setclock(pthread_condattr_t *attr, clockid_t clock)
{
	return call_or(ENOSYS, pthread_condattr_setclock, attr, clock);
}

/* The guard and libxpmem want a key only for the text of an error, which they never show. */
int pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
	return call_or(EAGAIN, pthread_key_create, key, destructor);
}

int pthread_key_delete(pthread_key_t key)
{
	return call_or(EINVAL, pthread_key_delete, key);
}

void *pthread_getspecific(pthread_key_t key)
{
	return call_or(NULL, pthread_getspecific, key);
}

int pthread_setspecific(pthread_key_t key, const void *value)
{
	return call_or(EINVAL, pthread_setspecific, key, value);
}

/*
 * A process without libpthread has one thread until it loads that library. By then our
 * constructors have run, and all that is left to do once is a pthread_key_create() that fails.
 */
static int once_without_waiting(pthread_once_t *once, void (*function)(void))
{
	if (__atomic_exchange_n(once, !PTHREAD_ONCE_INIT, __ATOMIC_RELAXED) == PTHREAD_ONCE_INIT)
		function();
	return 0;
}

int pthread_once(pthread_once_t *once, void (*function)(void))
{
	return call_or(once_without_waiting(once, function), pthread_once, once, function);
}
