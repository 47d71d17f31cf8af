// SPDX-License-Identifier: MIT
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <usrcache/version.h>

#include "buffer.h"
#include "common/files.h"
#include "facts.h"
#include "redact.h"

/* A text from outside this program. Returned by value, so that several fit in one printf(). */
struct value {
	char text[256];
};

static struct value redacted(const char *text, size_t len)
{
	struct value value;

	snprintf(value.text, sizeof(value.text), "%.*s", (int)len, text);
	redact_names(value.text, sizeof(value.text));
	return value;
}

static struct value whole(const char *text)
{
	return redacted(text, strlen(text));
}

/* The first line of a file. It is empty if there is no such file. */
static struct value first_line(const char *path)
{
	char text[256];

	read_text(text, sizeof(text), "%s", path);
	return redacted(text, strcspn(text, "\n"));
}

/* Finds a line such as 'KEY="value"' or "KEY : value". Returns the value, up to a newline. */
static const char *find_value(const char *path, const char *key)
{
	static char text[16384] = "\n";
	size_t len = strlen(key);

	read_text(text + 1, sizeof(text) - 1, "%s", path);
	for (const char *line = text; line; line = strchr(line + 1, '\n'))
		if (!strncmp(line + 1, key, len) && strspn(line + 1 + len, "\t:="))
			return line + 1 + len + strspn(line + 1 + len, "\t :=\"");
	return "";
}

static struct value value_in(const char *path, const char *key)
{
	const char *value = find_value(path, key);

	return redacted(value, strcspn(value, "\"\n"));
}

/* The name of the file at which @path ends, after its symbolic links. */
static struct value real_name(const char *path)
{
	char real[PATH_MAX];

	return whole(realpath(path, real) ? basename(real) : "");
}

static __printf(2, 3) void append(struct fact *fact, const char *format, ...)
{
	size_t used = strlen(fact->text);
	va_list args;

	va_start(args, format);
	vsnprintf(fact->text + used, sizeof(fact->text) - used, format, args);
	va_end(args);
}

static void append_known(struct fact *fact, const char *label, struct value value)
{
	if (value.text[0])
		append(fact, "%s%s%s", fact->text[0] ? ", " : "", label, value.text);
}

static struct fact *begin(struct facts *facts, const char *name)
{
	facts->list[facts->count].name = name;
	return &facts->list[facts->count++];
}

static void describe_usrcache(struct fact *fact)
{
	append(fact, USRCACHE_VERSION);
	if (access("/sys/module/usrcache", F_OK))
		append(fact, access("/dev/usrcache", F_OK) ? ", no module" : ", module of unknown version");
	append_known(fact, "module ", first_line("/sys/module/usrcache/version"));
	append_known(fact, "parts: ", first_line("/sys/class/misc/usrcache/parts"));
	append_known(fact, "sharing ", first_line("/sys/class/misc/usrcache/sharing"));
}

/* Not the kernel's "version", which can name whoever built it. */
static void describe_system(struct fact *fact)
{
	const char *release = access("/etc/os-release", F_OK) ? "/usr/lib/os-release" : "/etc/os-release";
	struct utsname kernel;

	if (!uname(&kernel))
		append(fact, "Linux %s %s", whole(kernel.release).text, whole(kernel.machine).text);
	append_known(fact, "", value_in(release, "PRETTY_NAME"));
}

static bool is_virtual(void)
{
	static const char *const products[] = { "QEMU", "KVM", "VMware", "Virtual", "Google Compute" };
	const char *flags = find_value("/proc/cpuinfo", "flags");
	char vendor[128], product[128], text[128];

	/* Every x86 hypervisor sets this flag. Elsewhere, the firmware has to tell. */
	if (*flags)
		return memmem(flags, strcspn(flags, "\n"), " hypervisor", strlen(" hypervisor"));
	read_text(vendor, sizeof(vendor), "/sys/class/dmi/id/sys_vendor");
	read_text(product, sizeof(product), "/sys/class/dmi/id/product_name");
	for (size_t i = 0; i < ARRAY_SIZE(products); i++)
		if (strstr(vendor, products[i]) || strstr(product, products[i]))
			return true;
	if (strstr(vendor, "Amazon EC2"))
		return !strstr(product, "metal");
	read_text(text, sizeof(text), "/sys/firmware/devicetree/base/compatible");
	return strstr(text, "dummy-virt") || strstr(text, "qemu") || !access("/sys/hypervisor/type", F_OK);
}

static void describe_processor(struct fact *fact, bool virtual_machine)
{
	/* x86 has the first, POWER the second, and arm64 the other two. */
	append_known(fact, "", value_in("/proc/cpuinfo", "model name"));
	append_known(fact, "", value_in("/proc/cpuinfo", "cpu\t"));
	append_known(fact, "implementer ", value_in("/proc/cpuinfo", "CPU implementer"));
	append_known(fact, "part ", value_in("/proc/cpuinfo", "CPU part"));
	append(fact, "%s%ld CPUs, %s", fact->text[0] ? ", " : "", sysconf(_SC_NPROCESSORS_ONLN),
	       virtual_machine ? "virtual machine" : "no sign of a hypervisor");
}

static void describe_settings(struct fact *fact)
{
	const char *mode, *preload = getenv("LD_PRELOAD");
	char modes[128];

	append(fact, "pages of %d KiB", getpagesize() >> 10);
	read_text(modes, sizeof(modes), "/sys/kernel/mm/transparent_hugepage/enabled");
	mode = strchr(modes, '[');
	append(fact, ", THP %s", mode ? redacted(mode + 1, strcspn(mode + 1, "]")).text : "absent");
	if (memlock_kib() < 0)
		append(fact, ", memlock unlimited");
	else
		append(fact, ", memlock %ld KiB", memlock_kib());
	append_known(fact, "ptrace_scope ", first_line("/proc/sys/kernel/yama/ptrace_scope"));
	if (!geteuid())
		append(fact, ", uid 0");
	if (preload && *preload)
		append(fact, ", LD_PRELOAD set");
}

/* The result lasts until the next call. */
static const char *in_sysfs(const struct port *port, const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), SYS_RDMA "%s/%s", port->device, file);
	return path;
}

static void describe_adapter(struct fact *fact, const struct port *port)
{
	struct value name = whole(port->device);

	redact_all(name.text, sizeof(name.text));
	append(fact, "%s", name.text);
	if (port->software) {
		append(fact, ", software");
		return;
	}
	append_known(fact, "", first_line(in_sysfs(port, "hca_type")));
	append_known(fact, "board ", first_line(in_sysfs(port, "board_id")));
	append_known(fact, "PCI ", value_in(in_sysfs(port, "device/uevent"), "PCI_ID"));
	if (!port->open_error)
		append(fact, ", vendor %#x part %u", port->device_attr.vendor_id,
		       port->device_attr.vendor_part_id);
	if (!access(in_sysfs(port, "device/physfn"), F_OK))
		append(fact, ", virtual function");
}

/* The library's file name ends with the release of rdma-core. */
static int append_libibverbs(struct dl_phdr_info *library, size_t size, void *fact)
{
	(void)size;
	if (strstr(library->dlpi_name, "/libibverbs.so"))
		append_known(fact, "", real_name(library->dlpi_name));
	return 0;
}

static void describe_driver(struct fact *fact, const struct port *port)
{
	const char *firmware = port->device_attr.fw_ver;

	if (port->software) {
		append(fact, "%s", port->software);
	} else {
		append_known(fact, "", real_name(in_sysfs(port, "device/driver")));
		/* A vendor's own build of a driver has a version, and most in the kernel have none. */
		append_known(fact, "version ", first_line(in_sysfs(port, "device/driver/module/version")));
	}
	append_known(fact, "firmware ", redacted(firmware, strnlen(firmware, sizeof(port->device_attr.fw_ver))));
	dl_iterate_phdr(append_libibverbs, fact);
}

static void describe_link(struct fact *fact, const struct target *target)
{
	const struct port *port = target->port;
	const struct route *route = target->route;
	char rate[32];

	append(fact, "port %d, %s", port->number,
	       port->attr.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" :
	       port->transport == IBV_TRANSPORT_IB ? "InfiniBand" : "neither InfiniBand nor Ethernet");
	snprintf(rate, sizeof(rate), "ports/%d/rate", port->number);
	append_known(fact, "", first_line(in_sysfs(port, rate)));
	if (!route)
		return;
	append(fact, ", MTU %d, by %s", 128 << port->attr.active_mtu, route->kind);
	if (route->way.address.is_global)
		append(fact, ", GID index %d", route->way.address.grh.sgid_index);
	if (route->way.pkey_index)
		append(fact, ", P_Key index %d", route->way.pkey_index);
}

void gather_facts(struct facts *facts, const struct choice *choice)
{
	const struct port *port = choice->target.port;
	struct fact *fact;

	facts->virtual_machine = is_virtual();
	facts->software_adapter = port && port->software;
	describe_usrcache(begin(facts, "usrcache"));
	describe_system(begin(facts, "system"));
	describe_processor(begin(facts, "processor"), facts->virtual_machine);
	describe_settings(begin(facts, "settings"));
	fact = begin(facts, "adapter");
	if (!port) {
		append(fact, "none");
		return;
	}
	describe_adapter(fact, port);
	if (choice->nr_ports > 1)
		append(fact, " (one of %d ports: see --device and --port)", choice->nr_ports);
	describe_driver(begin(facts, "driver"), port);
	if (!port->open_error)
		describe_link(begin(facts, "link"), &choice->target);
	if (choice->passed_over[0]) {
		fact = begin(facts, "unusable");
		append(fact, "%s", choice->passed_over);
		redact_all(fact->text, sizeof(fact->text));
	}
}
