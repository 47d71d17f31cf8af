// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/array.h"
#include "common/files.h"
#include "node.h"
#include "watch/device.h"

#define SYS_RDMA	"/sys/class/infiniband/"
#define SECURE_BOOT	"/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"

/* The watch ends with the descriptor. */
static int watch_one_page(struct usrc_device *device)
{
	const uintptr_t page_size = getpagesize();
	struct usrcache_ioc_watch watch = { .size = sizeof(watch), .len = page_size };

	watch.addr = (uintptr_t)&watch & -page_size;
	return usrc_device_call(device, USRCACHE_IOC_WATCH, &watch);
}

static int inspect_device(struct node *node)
{
	struct usrc_device device;
	struct stat file;
	int err = usrc_device_open(&device);

	node->interface_version = device.version;
	if (err)
		return err;
	node->info.size = sizeof(node->info);
	if (fstat(device.fd, &file)) {
		err = -errno;
	} else {
		node->device_mode = file.st_mode & ACCESSPERMS;
		err = usrc_device_call(&device, USRCACHE_IOC_INFO, &node->info);
	}
	if (!err)
		node->watch_error = watch_one_page(&device);
	usrc_device_close(&device);
	return err;
}

static void inspect_parts(struct node *node)
{
	char parts[64];

	node->parts_known = read_text(parts, sizeof(parts), USRC_PARTS_FILE) > 0;
	node->lacks_grants = node->parts_known && !strstr(parts, "grants");
	node->lacks_shares = node->parts_known && !strstr(parts, "shares");
}

static void inspect_signing(struct node *node)
{
	/* An EFI variable's value follows its attributes. */
	const int value = sizeof(uint32_t);
	char text[64];

	node->secure_boot = read_text(text, sizeof(text), SECURE_BOOT) > value && text[value] == 1;

	read_text(text, sizeof(text), "/sys/module/module/parameters/sig_enforce");
	node->signatures_required = text[0] == 'Y';
	if (read_text(text, sizeof(text), "/sys/kernel/security/lockdown") > 0 &&
	    !strstr(text, "[none]"))
		node->signatures_required = true;
}

/* @folder is SYS_RDMA "DEVICE/ports/NUMBER". False if the port has just gone. */
static bool read_port(struct rdma_port *port, const char *folder)
{
	const char *device = folder + strlen(SYS_RDMA), *name;
	char state[sizeof(port->state)];

	if (read_text(state, sizeof(state), "%s/state", folder) < 0)
		return false;
	/* As in "4: ACTIVE". */
	name = strrchr(state, ' ');
	snprintf(port->state, sizeof(port->state), "%s", name ? name + 1 : state);
	snprintf(port->device, sizeof(port->device), "%.*s", (int)strcspn(device, "/"), device);
	port->number = strtoul(basename(folder), NULL, 10);
	read_text(port->link_layer, sizeof(port->link_layer), "%s/link_layer", folder);
	return true;
}

static void inspect_rdma(struct node *node)
{
	struct rdma_port port;
	glob_t found;

	if (!glob(SYS_RDMA "*/ports/*", 0, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (read_port(&port, found.gl_pathv[i]))
				APPEND(node->ports, node->n_ports, port);
		globfree(&found);
	}
	if (!glob("/dev/infiniband/uverbs*", 0, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			node->verbs_accessible |= !eaccess(found.gl_pathv[i], R_OK | W_OK);
		globfree(&found);
	}
}

void node_inspect(struct node *node)
{
	struct rlimit memlock = {};
	char scope[8];

	memset(node, 0, sizeof(*node));
	node->device_error = inspect_device(node);
	/* A container may have the device without the host's /sys. */
	node->module_loaded = node->interface_version || !access("/sys/module/usrcache", F_OK);
	read_text(node->module_version, sizeof(node->module_version),
		  "/sys/module/usrcache/version");
	inspect_parts(node);
	dkms_inspect(&node->dkms);

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	node->memlock = memlock.rlim_cur;
	read_text(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope");
	node->ptrace_scope = strtoul(scope, NULL, 10);
	inspect_signing(node);
	inspect_rdma(node);
}

void node_release(struct node *node)
{
	free(node->ports);
}
