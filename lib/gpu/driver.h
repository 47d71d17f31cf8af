/* SPDX-License-Identifier: MIT */
/* A vendor's driver: loading it, and knowing when a fork has made it unusable. */
#ifndef USRC_GPU_DRIVER_H
#define USRC_GPU_DRIVER_H

#include <pthread.h>

#include "core/util.h"

#define DRIVER_MAX_CALLS 20

/* One function of a driver, and where its address goes in the vendor's struct of calls. */
struct driver_call {
	const char *name;
	size_t offset;
	bool optional;		/* older drivers lack it, and its pointer is then NULL */
};

#define REQUIRED_CALL(type, name) { #name, offsetof(type, name), false }
#define OPTIONAL_CALL(type, name) { #name, offsetof(type, name), true }

/* A forked child finds this zero. */
struct driver_process {
	pthread_mutex_t lock;	/* never held across a call of the driver or the loader */
	bool running;		/* this process has seen the driver initialized */
};

struct driver {
	const char *title, *soname;
	const struct driver_call *table;
	size_t count;
	void *calls;		/* filled under the lock, once, before loaded is set */
	bool loaded;
	bool was_running;	/* this process or an ancestor has seen the driver initialized */
	void *process;		/* struct driver_process */
};

/* Loads the driver, if that has not been done, and fills its calls. It is never unloaded. */
int usrc_driver_load(struct driver *driver);

/* Records that the driver has answered as only an initialized one does. */
void usrc_driver_seen_running(struct driver *driver);

static inline struct driver_process *driver_process(const struct driver *driver)
{
	return READ_ONCE(driver->process);
}

/*
 * Tells whether this is the child of a process in which the driver was running. The driver
 * must not be called there: another thread may have held one of its locks at the fork.
 */
static inline bool driver_is_inherited(const struct driver *driver)
{
	/* Pairs with the release in usrc_driver_seen_running(), which sets running first. */
	return load_acquire(&driver->was_running) && !READ_ONCE(driver_process(driver)->running);
}

#endif
