// SPDX-License-Identifier: MIT
#include "process.h"
#include "watch/fork.h"

struct process *process_lock(void)
{
	static void *slot;
	struct process *process = usrc_fork_singleton(&slot, sizeof(*process));

	if (process)
		pthread_mutex_lock(&process->lock);
	return process;
}

int64_t process_unlock(struct process *process, int64_t result)
{
	pthread_mutex_unlock(&process->lock);
	return result < 0 ? fail((int)-result) : result;
}

static int as_xpmem_error(int err)
{
	switch (err) {
	case -ESTALE:
		return -ENOENT;
	case -ERANGE:
	case -EEXIST:
		return -EINVAL;
	case -ENOSPC:
	case -EMLINK:
		return -ENOMEM;
	case USRC_MODULE_TOO_OLD:
		return -EOPNOTSUPP;
	default:
		return err;
	}
}

int process_call(struct process *process, unsigned long command, void *arg)
{
	int err;

	if (process->is_open) {
		err = usrc_device_call(&process->device, command, arg);
		if (err != -EBADF)
			return as_xpmem_error(err);
		/* The program has closed our descriptor. That ends its segments, and nothing else. */
		usrc_device_close(&process->device);
	}
	err = usrc_device_open(&process->device);
	process->is_open = !err;
	return as_xpmem_error(err ?: usrc_device_call(&process->device, command, arg));
}

int process_rights(struct process *process)
{
	struct usrcache_ioc_info info = { .size = sizeof(info) };
	int err = process_call(process, USRCACHE_IOC_INFO, &info);

	return err ?: (int)info.out_rights;
}

int process_check(struct process *process, int64_t segid, bool writable)
{
	struct usrcache_ioc_attach nothing = {
		.size = sizeof(nothing),
		.flags = writable ? USRCACHE_ATTACH_WRITE : 0,
		.id = segid,
	};

	return process_call(process, USRCACHE_IOC_ATTACH, &nothing);
}
