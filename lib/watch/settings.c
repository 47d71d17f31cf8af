// SPDX-License-Identifier: MIT
/* A client's settings: what the program gave, else the environment, else the defaults. */
#include <ctype.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/pages.h"
#include "watch/cgroup.h"
#include "watch/settings.h"

/* The kernel gives the initial user namespace this inode number on every system. */
#define INITIAL_USER_NS 0xeffffffdU

/* A node is taken to have a rank for each CPU, and at least this many. */
#define MIN_RANKS 8

struct word {
	const char *text;
	size_t value;
};

static const struct word unlimited[] = { { "unlimited", SIZE_MAX }, { "inf", SIZE_MAX }, {} };

static const struct word monitors[] = {
	{ "auto", USRCACHE_MONITOR_AUTO },
	{ "kernel", USRCACHE_MONITOR_KERNEL },
	{ "none", USRCACHE_MONITOR_NONE },
	{}
};

/* The words for a switch are the tail of those for a level. */
static const struct word levels[] = {
	{ "debug", USRC_LOG_DEBUG }, { "2", USRC_LOG_DEBUG }, { "info", USRC_LOG_INFO },
	{ "1", 1 }, { "on", 1 }, { "yes", 1 }, { "true", 1 },
	{ "0", 0 }, { "off", 0 }, { "no", 0 }, { "false", 0 },
	{}
};

static const struct word *const switches = levels + 3;

enum number {
	NO_NUMBER,
	PLAIN_NUMBER,
	BYTES,
};

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool is_word(const char *text, const char *word)
{
	return !strncasecmp(text, word, strlen(word)) && !*skip_spaces(text + strlen(word));
}

static bool parse_number(const char *text, enum number kind, size_t *value)
{
	static const char units[] = "kKmMgGtT";
	unsigned long long number;
	const char *unit;
	int shift = 0;
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	number = strtoull(text, &end, 10);
	if (errno)
		return false;
	text = skip_spaces(end);

	unit = *text && kind == BYTES ? strchr(units, *text) : NULL;
	if (unit) {
		shift = 10 * (1 + (int)(unit - units) / 2);
		text++;
		text += *text == 'i' || *text == 'I';
	}
	if (!is_word(text, "") && !(kind == BYTES && is_word(text, "b")))
		return false;
	return !__builtin_mul_overflow(number, 1ULL << shift, value);
}

/* Returns NULL if the variable is unset or blank. */
static const char *variable_text(const char *name)
{
	const char *text = secure_getenv(name);

	return text && !is_word(text, "") ? skip_spaces(text) : NULL;
}

/* Leaves *@value alone if the variable has no text. */
static int read_variable(const char *name, const struct word *words, enum number kind,
			 const char *advice, size_t *value)
{
	const char *text = variable_text(name);

	if (!text)
		return 0;
	for (; words->text; words++) {
		if (is_word(text, words->text)) {
			*value = words->value;
			return 0;
		}
	}
	if (kind != NO_NUMBER && parse_number(text, kind, value))
		return 0;
	return usrc_fail(-EINVAL, "%s='%.64s' is not valid: use %s.", name, text, advice);
}

int usrc_settings_read_switch(const char *name, bool *on)
{
	size_t value = *on;
	int err = read_variable(name, switches, NO_NUMBER, "1 or 0", &value);

	*on = value;
	return err;
}

/* In a container's own user namespace, the capability counts for nothing. */
static bool may_exceed_memlock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {};
	struct stat ns;

	return !syscall(SYS_capget, &header, caps) &&
	       caps[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
	       (stat("/proc/self/ns/user", &ns) || ns.st_ino == INITIAL_USER_NS);
}

/* Returns SIZE_MAX if no limit binds the process. */
static size_t memlock_limit(void)
{
	struct rlimit memlock;

	if (getrlimit(RLIMIT_MEMLOCK, &memlock) || memlock.rlim_cur >= SIZE_MAX || may_exceed_memlock())
		return SIZE_MAX;
	return memlock.rlim_cur;
}

static size_t default_max_bytes(size_t cpus, size_t memlock)
{
	long ram_pages = sysconf(_SC_PHYS_PAGES);
	uint64_t bytes = ram_pages > 0 ? (uint64_t)ram_pages * usrc_page_size() / 2 : SIZE_MAX, cgroup;
	size_t own_cpus = cpus;
	cpu_set_t allowed[8];

	if (!sched_getaffinity(0, sizeof(allowed), allowed))
		own_cpus = min_size(CPU_COUNT_S(sizeof(allowed), allowed), cpus);
	bytes = bytes / cpus * own_cpus;
	cgroup = usrc_cgroup_memory("/proc/self", own_cpus);
	if (cgroup / 4 < bytes)
		bytes = cgroup / 4;
	if (memlock != SIZE_MAX && memlock / 4 < bytes)
		bytes = memlock / 4;
	return bytes < SIZE_MAX ? bytes : SIZE_MAX;
}

int usrc_settings_complete(struct usrc_settings *settings, const char *name, size_t max_regs,
			   size_t max_reg_len)
{
	long online = sysconf(_SC_NPROCESSORS_ONLN);
	size_t cpus = online > 0 ? online : 1, memlock = memlock_limit(), adapter_bytes;
	size_t max_bytes = settings->max_bytes ?: default_max_bytes(cpus, memlock);
	size_t max_entries = SIZE_MAX, max_device_bytes = USRC_UNKNOWN_DEVICE_BYTES;
	size_t monitor = USRCACHE_MONITOR_AUTO, log = USRC_LOG_OFF;
	bool summary = false;
	int err;

	/* With the node full of ranks, their caches leave half of the adapter's registrations free. */
	if (max_regs != SIZE_MAX)
		max_entries = max_size(max_regs / 2 / max_size(cpus, MIN_RANKS), 1);

	err = read_variable("USRCACHE_MAX_BYTES", unlimited, BYTES,
			    "a whole size such as 512M or 1GiB, or 'unlimited'", &max_bytes) ?:
	      read_variable("USRCACHE_MAX_DEVICE_BYTES", unlimited, BYTES,
			    "a whole size such as 512M or 1GiB, or 'unlimited'", &max_device_bytes) ?:
	      read_variable("USRCACHE_MAX_ENTRIES", unlimited, PLAIN_NUMBER,
			    "a whole number, or 'unlimited'", &max_entries) ?:
	      read_variable("USRCACHE_MONITOR", monitors, NO_NUMBER,
			    "auto, kernel or none (only the program can promise manual)", &monitor) ?:
	      usrc_settings_read_switch("USRCACHE_STATS", &summary) ?:
	      read_variable("USRCACHE_LOG", levels, NO_NUMBER, "off, info or debug", &log);
	if (err)
		return err;

	snprintf(settings->name, sizeof(settings->name), "%s", name);
	settings->process_entries = settings->max_entries ? SIZE_MAX : max_entries;
	settings->process_bytes = settings->max_bytes ? SIZE_MAX : max_bytes;
	settings->max_entries = settings->max_entries ?: max_entries;
	if (max_reg_len != SIZE_MAX && max_bytes != SIZE_MAX &&
	    !__builtin_mul_overflow(settings->max_entries, max_reg_len, &adapter_bytes))
		max_bytes = min_size(max_bytes, adapter_bytes);
	settings->max_bytes = settings->max_bytes ?: max_bytes;
	settings->device_limit_is_default = !settings->max_device_bytes &&
					    !variable_text("USRCACHE_MAX_DEVICE_BYTES");
	settings->max_device_bytes = settings->max_device_bytes ?: max_device_bytes;
	settings->monitor = settings->monitor ?: (enum usrcache_monitor)monitor;
	settings->memlock_binds = memlock != SIZE_MAX;
	settings->summary = summary;
	settings->log = log;
	return 0;
}
