// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"
#include "common/files.h"
#include "watch/device.h"

#define SEE_MANUAL "See docs/install.md."

static __printf(3, 4) void conclude(struct verdict *verdict, enum result result,
				    const char *format, ...)
{
	va_list args;

	verdict->result = result;
	va_start(args, format);
	vsnprintf(verdict->detail, sizeof(verdict->detail), format, args);
	va_end(args);
}

static void check_module(const struct node *node, struct verdict *verdict)
{
	const char *version = node->module_version[0] ? node->module_version : "unknown";
	const char *kernel = node->dkms.system.release;

	if (node->dkms.state == DKMS_FAILED) {
		/* After a failed upgrade the old module runs on, but the next boot may find none. */
		if (node->module_loaded)
			conclude(verdict, RESULT_WARNING,
				 "loaded, version %s, but DKMS failed to build for %s: see %s",
				 version, kernel, node->dkms.log);
		else
			conclude(verdict, RESULT_FAILURE,
				 "not loaded, and DKMS failed to build for %s: see %s", kernel,
				 node->dkms.log);
		verdict->remedy = "Fix what the log reports. Then, as root, run 'dkms autoinstall' and 'modprobe usrcache'. "
				  SEE_MANUAL;
	} else if (node->module_loaded) {
		conclude(verdict, RESULT_OK, "loaded, version %s", version);
	} else if (node->dkms.state == DKMS_NOT_BUILT) {
		conclude(verdict, RESULT_FAILURE, "not loaded, and DKMS has not built it for %s",
			 kernel);
		verdict->remedy = "Install this kernel's headers. Then, as root, run 'dkms autoinstall' and 'modprobe usrcache'. "
				  SEE_MANUAL;
	} else {
		conclude(verdict, RESULT_FAILURE, "not loaded");
		verdict->remedy = "As root, run 'modprobe usrcache'. If that finds no module, install usrcache-dkms and this kernel's headers. On SLES, set allow_unsupported_modules. "
				  SEE_MANUAL;
	}
}

static const char *device_remedy(int err)
{
	switch (err) {
	case -ENOENT:
		return "In a container, pass the device in. On a host, mount devtmpfs on /dev. "
		       SEE_MANUAL;
	case -EACCES:
		return "Give it mode 0666: install the udev rule 70-usrcache.rules, and run 'udevadm trigger'. "
		       SEE_MANUAL;
	case -EPERM:
		return "Allow the device in the cgroup of the job or container. " SEE_MANUAL;
	default:
		return "Check that it has the numbers in /sys/class/misc/usrcache/dev, which may change when the module is loaded. "
		       SEE_MANUAL;
	}
}

static bool memlock_forbids_watches(const struct node *node)
{
	return node->watch_error == -EFBIG;
}

static void check_device(const struct node *node, struct verdict *verdict)
{
	if (!node->module_loaded) {
		conclude(verdict, RESULT_SKIPPED, "needs the module");
	} else if (node->device_error == USRC_MODULE_TOO_OLD) {
		conclude(verdict, RESULT_SKIPPED, "needs a newer module");
	} else if (node->device_error) {
		conclude(verdict, RESULT_FAILURE, "cannot use " USRCACHE_DEVICE ": %s",
			 strerror(-node->device_error));
		verdict->remedy = device_remedy(node->device_error);
	} else if (node->watch_error && !memlock_forbids_watches(node)) {
		conclude(verdict, RESULT_FAILURE, "cannot watch one page: %s",
			 strerror(-node->watch_error));
		verdict->remedy = "Check max_watches and max_overlap in /sys/module/usrcache/parameters, and that memory is free.";
	} else if ((node->device_mode & 0444) != 0444) {
		/* Only a warning: an admin may mean to keep it for one group. */
		conclude(verdict, RESULT_WARNING,
			 USRCACHE_DEVICE " has mode %04o, so not every user can open it",
			 node->device_mode);
		verdict->remedy = device_remedy(-EACCES);
	} else {
		conclude(verdict, RESULT_OK, USRCACHE_DEVICE " works, and has mode %04o",
			 node->device_mode);
	}
}

static void check_interface(const struct node *node, struct verdict *verdict)
{
	if (node->device_error == USRC_MODULE_TOO_OLD) {
		conclude(verdict, RESULT_FAILURE, "version %u, so the module is too old to use",
			 node->interface_version);
		verdict->remedy = "Upgrade usrcache-dkms, then run 'rmmod usrcache' and 'modprobe usrcache'.";
	} else if (node->device_error) {
		conclude(verdict, RESULT_SKIPPED, "needs the device");
	} else {
		conclude(verdict, RESULT_OK, "version %u", node->interface_version);
	}
}

/* Root is exempt from the limit, but is warned too: the jobs that it starts inherit it. */
static void check_memlock(const struct node *node, struct verdict *verdict)
{
	const unsigned long long kib = node->memlock / 1024;

	if (node->memlock == RLIM_INFINITY)
		conclude(verdict, RESULT_OK, "unlimited");
	else if (memlock_forbids_watches(node))
		conclude(verdict, RESULT_FAILURE, "%llu KiB, too little to pin one page", kib);
	else if (node->memlock / getpagesize() < (rlim_t)sysconf(_SC_PHYS_PAGES))
		conclude(verdict, RESULT_WARNING,
			 "%llu KiB, of which a user's cache keeps a quarter at most", kib);
	else
		conclude(verdict, RESULT_OK, "%llu KiB, which covers the RAM", kib);
	if (verdict->result != RESULT_OK)
		verdict->remedy = "Make it unlimited for jobs: memlock in /etc/security/limits.conf, and LimitMEMLOCK in the batch daemon's unit. "
				  SEE_MANUAL;
}

static void check_secure_boot(const struct node *node, struct verdict *verdict)
{
	const char *state = node->secure_boot ? "on" : "off";

	if (!node->secure_boot && !node->signatures_required) {
		conclude(verdict, RESULT_OK, "off");
	} else if (node->module_loaded) {
		conclude(verdict, RESULT_OK, "%s, and the kernel accepted the module", state);
	} else {
		conclude(verdict, RESULT_WARNING, "%s, and the kernel %s an unsigned module", state,
			 node->signatures_required ? "refuses" : "may refuse");
		verdict->remedy = "If modprobe says that a key was rejected, enrol the key that signs usrcache-dkms with 'mokutil --import', and reboot. "
				  SEE_MANUAL;
	}
}

static void check_ptrace_scope(const struct node *node, struct verdict *verdict)
{
	if (!node->ptrace_scope) {
		conclude(verdict, RESULT_OK, "0");
	} else if (!node->device_error && node->info.out_rights) {
		conclude(verdict, RESULT_OK, "%u, which does not hinder the module's peer copy",
			 node->ptrace_scope);
	} else if (node->lacks_grants) {
		conclude(verdict, RESULT_WARNING,
			 "%u, which hinders peer copy, since the module lacks grants", node->ptrace_scope);
		verdict->remedy = "For peer copy, build the module with grants, or set kernel.yama.ptrace_scope to 0. "
				  SEE_MANUAL;
	} else {
		conclude(verdict, RESULT_WARNING, "%u, which hinders peer copy without the module",
			 node->ptrace_scope);
		verdict->remedy = "For peer copy, have the module working with peer_access=Y, or set kernel.yama.ptrace_scope to 0.";
	}
}

/* Never a failure: peer copy, and a cache for any other device, need no RDMA. */
static void check_rdma(const struct node *node, struct verdict *verdict)
{
	size_t active = 0;

	for (size_t i = 0; i < node->n_ports; i++)
		active += !strcmp(node->ports[i].state, "ACTIVE");

	if (!node->n_ports) {
		conclude(verdict, RESULT_WARNING, "no device");
		verdict->remedy = "If this node has an adapter, load its driver. usrcache itself needs none.";
	} else if (!active) {
		conclude(verdict, RESULT_WARNING, "no port is active");
		verdict->remedy = "Check the cable and the link, and on InfiniBand the subnet manager.";
	} else if (!node->verbs_accessible) {
		conclude(verdict, RESULT_WARNING, "no access to any /dev/infiniband/uverbs device");
		verdict->remedy = "Run 'modprobe ib_uverbs', and install rdma-core for its udev rules. In a container, pass the devices in.";
	} else {
		conclude(verdict, RESULT_OK, "active ports: %zu of %zu", active, node->n_ports);
	}
}

static void check_shares(const struct node *node, struct verdict *verdict)
{
	char sharing[8];

	read_text(sharing, sizeof(sharing), USRC_SHARING_FILE);
	if (node->lacks_shares)
		conclude(verdict, RESULT_SKIPPED, "needs a module that was built with them");
	else if (!node->module_loaded || !*sharing)
		conclude(verdict, RESULT_SKIPPED, "needs the module");
	else
		conclude(verdict, RESULT_OK, "%s", sharing);
}

/* Not a warning: only an admin's own choice leaves a part out. */
static void check_parts(const struct node *node, struct verdict *verdict)
{
	if (!node->parts_known)
		conclude(verdict, RESULT_SKIPPED, "needs the module, 1.2 or later, and /sys");
	else if (node->lacks_grants)
		conclude(verdict, RESULT_OK,
			 "lacks grants and shares, so peers copy with process_vm_readv(), and libxpmem is off");
	else if (node->lacks_shares)
		conclude(verdict, RESULT_OK, "lacks shares, so libxpmem is off");
	else
		conclude(verdict, RESULT_OK, "watches, grants and shares");
}

bool run_checks(const struct node *node, struct verdict verdicts[N_CHECKS])
{
	static const struct {
		const char *name;
		void (*run)(const struct node *node, struct verdict *verdict);
	} checks[] = {
		{ "module", check_module },
		{ "device", check_device },
		{ "interface", check_interface },
		{ "memlock", check_memlock },
		{ "secure_boot", check_secure_boot },
		{ "ptrace_scope", check_ptrace_scope },
		{ "rdma", check_rdma },
		{ "kernel", check_kernel },
		{ "shares", check_shares },
		{ "parts", check_parts },
	};
	bool ready = true;

	_Static_assert(ARRAY_SIZE(checks) == N_CHECKS, "one verdict for each check");
	for (size_t i = 0; i < N_CHECKS; i++) {
		verdicts[i] = (struct verdict){ .check = checks[i].name };
		checks[i].run(node, &verdicts[i]);
		ready &= verdicts[i].result != RESULT_FAILURE;
	}
	return ready;
}
