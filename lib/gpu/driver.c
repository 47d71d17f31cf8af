// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <string.h>

#include "core/error.h"
#include "gpu/driver.h"
#include "watch/fork.h"

static int find_calls(const struct driver *driver, void **found)
{
	/* RTLD_LOCAL: the program must not come to see symbols that it did not load. */
	void *library = dlopen(driver->soname, RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		return usrc_fail(-ENODEV,
				 "The %s driver cannot be loaded (%s): install it, or put its folder in LD_LIBRARY_PATH.",
				 driver->title, dlerror());

	for (size_t i = 0; i < driver->count; i++) {
		const struct driver_call *call = &driver->table[i];

		found[i] = dlsym(library, call->name);
		if (found[i])
			continue;
		/* Or the program's next dlerror() would report this. */
		dlerror();
		if (!call->optional)
			return usrc_fail(-ENODEV, "The %s driver, %s, has no %s(): upgrade it.",
					 driver->title, driver->soname, call->name);
	}
	return 0;
}

int usrc_driver_load(struct driver *driver)
{
	struct driver_process *process;
	void *found[DRIVER_MAX_CALLS];
	int err;

	/* Pairs with the release below. */
	if (load_acquire(&driver->loaded))
		return 0;
	process = usrc_fork_singleton(&driver->process, sizeof(*process));
	if (!process)
		return usrc_fail(-ENOMEM, "There is no memory for the %s provider: free some.",
				 driver->title);
	/* Unlocked, because a constructor that calls us holds the loader's lock already. */
	err = find_calls(driver, found);
	if (err)
		return err;

	pthread_mutex_lock(&process->lock);
	if (!READ_ONCE(driver->loaded)) {
		for (size_t i = 0; i < driver->count; i++)
			memcpy((char *)driver->calls + driver->table[i].offset, &found[i],
			       sizeof(*found));
		store_release(&driver->loaded, true);
	}
	pthread_mutex_unlock(&process->lock);
	return 0;
}

void usrc_driver_seen_running(struct driver *driver)
{
	/* Every hit reads these two, so do not write them again. */
	if (READ_ONCE(driver->was_running))
		return;
	WRITE_ONCE(driver_process(driver)->running, true);
	store_release(&driver->was_running, true);
}
