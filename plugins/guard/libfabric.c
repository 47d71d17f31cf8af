// SPDX-License-Identifier: MIT
/*
 * libfabric's caches. Each tells its memory monitor of every new entry, and asks it before every
 * hit. We stand in those two pointers of whichever monitor libfabric has chosen.
 *
 * Importing a monitor of our own would displace that one. Then libc would not be hooked, and we
 * could neither fall back on the hooks, nor tell a stale hit from an ordinary free(). Nor would
 * an import reach a provider that is a library of its own, which has its own monitors.
 *
 * libfabric exports no monitor, so we look for them among a library's data at its first
 * registration.
 *
 * Only the monitor's hearing of it tells an entry from a pool, so an entry's watch starts just after
 * its registration. An entry is the caller's own buffer and no more. So only a program that replaces
 * that buffer's pages during the call which sends it could slip in between.
 */
#include <stdio.h>

#include "runtimes.h"

#define MAX_LIBRARIES 16
#define MAX_MONITORS 8

/* Before this, a monitor was asked about a range and not about an entry. */
#define BUILT_IN USRC_OBSTACLE(LINKING, "it is built into another library, which hides its version")

#define OLDEST_VERSION (1 << 16 | 16)

/* What the monitor is given for a new entry lies at most this far into the entry. */
#define MAX_ENTRY_SIZE 512

enum state { IDLE = 1, STARTING, RUNNING, STOPPING };

struct monitor;

struct monitor_calls {
	int (*start)(struct monitor *monitor);
	void (*stop)(struct monitor *monitor);
	int (*subscribe)(struct monitor *monitor, const void *addr, size_t len, void *in_entry);
	void *unsubscribe;
	bool (*valid)(struct monitor *monitor, const void *wanted, const struct usrc_range *entry);
};

/* The start of a struct ofi_mem_monitor. An entry begins with its range. */
struct monitor {
	struct list caches;
	int kind_of_memory;	/* 0 for the host's */
	enum state state;
	void *init, *cleanup;
	struct monitor_calls calls;
};

/* libfabric itself, or a provider. */
struct library {
	struct dl_phdr_info object;	/* no headers if this slot is free */
	uintptr_t start, end;
	uint32_t version;		/* 0 if it is not known */
	bool is_searched;
	struct monitor *monitors[MAX_MONITORS];
};

struct hooked_monitor {
	struct monitor *monitor;	/* NULL if this slot has never been used */
	struct monitor_calls theirs;
};

/* The guard's lock. A slot of @hooked is filled before its monitor leads anybody to us. */
static struct library libraries[MAX_LIBRARIES];
static struct hooked_monitor hooked[MAX_LIBRARIES * MAX_MONITORS];

/* This thread's last registration. */
static __thread void *last_mr __initial_exec;
static __thread struct usrc_range last_range __initial_exec;

static const struct monitor_calls *their_calls(const struct monitor *monitor)
{
	const struct hooked_monitor *slot = hooked;

	while (unlikely(slot->monitor != monitor))
		slot++;
	return &slot->theirs;
}

static __noinline bool check_hit(struct monitor *monitor, const void *wanted,
				 const struct usrc_range *entry)
{
	return their_calls(monitor)->valid(monitor, wanted, entry) && !usrc_entry_reject(entry, UINT64_MAX);
}

static bool valid(struct monitor *monitor, const void *wanted, const struct usrc_range *entry)
{
	if (likely(usrc_is_clear(entry->addr) && !usrc_upper_range))
		return their_calls(monitor)->valid(monitor, wanted, entry);
	return check_hit(monitor, wanted, entry);
}

static bool is_range(const struct usrc_range *range, const void *addr, size_t len)
{
	return range->addr == addr && range->len == len;
}

/* How far into its entry the monitor's part lies differs between versions. */
static const void *find_entry(const char *in_entry, const void *addr, size_t len)
{
	for (size_t back = sizeof(struct usrc_range); back <= MAX_ENTRY_SIZE; back += sizeof(void *))
		if (is_range((const struct usrc_range *)(in_entry - back), addr, len))
			return in_entry - back;
	return NULL;
}

static int subscribe(struct monitor *monitor, const void *addr, size_t len, void *in_entry)
{
	int err = their_calls(monitor)->subscribe(monitor, addr, len, in_entry);
	const void *mr = last_mr, *entry;

	last_mr = NULL;
	if (err || !mr || !is_range(&last_range, addr, len))
		return err;
	entry = find_entry(in_entry, addr, len);
	if (!entry) {
		usrc_report_cache(USRC_LIBFABRIC, NULL, USRC_UNKNOWN_LAYOUT);
		return 0;
	}
	usrc_entry_add(USRC_LIBFABRIC, entry, mr, last_range);
	usrc_pinned(last_range);
	return 0;
}

static void unhook_monitor(struct monitor *monitor)
{
	usrc_guard_lock();
	monitor->calls = *their_calls(monitor);
	usrc_guard_unlock();
}

/* EFA starts the monitor again for each domain. With our pointer in it, it would patch libc twice. */
static int start(struct monitor *monitor)
{
	if (READ_ONCE(monitor->state) == RUNNING)
		return 0;
	unhook_monitor(monitor);
	return monitor->calls.start(monitor);
}

/* No cache is using the monitor any more. */
static void stop(struct monitor *monitor)
{
	unhook_monitor(monitor);
	monitor->calls.stop(monitor);
}

/* Needs the lock. Returns false if there is no room. */
static bool hook_monitor(struct monitor *monitor)
{
	struct hooked_monitor *slot = hooked;

	while (slot->monitor && slot->monitor != monitor)
		if (++slot == hooked + ARRAY_SIZE(hooked))
			return false;
	slot->theirs = monitor->calls;
	slot->monitor = monitor;
	store_release(&monitor->calls.start, start);
	store_release(&monitor->calls.stop, stop);
	store_release(&monitor->calls.valid, valid);
	store_release(&monitor->calls.subscribe, subscribe);
	return true;
}

static bool is_code(const struct library *library, const void *addr)
{
	return usrc_object_room(&library->object, addr, PF_X);
}

static bool is_hooked(const struct monitor *monitor)
{
	return monitor->calls.stop == stop;
}

static bool looks_like_monitor(const struct library *library, const struct monitor *monitor)
{
	return !monitor->kind_of_memory && monitor->state >= IDLE && monitor->state <= STOPPING &&
	       monitor->caches.next && monitor->caches.prev && is_code(library, monitor->init) &&
	       is_code(library, monitor->cleanup) &&
	       (is_hooked(monitor) ||
		(is_code(library, monitor->calls.start) && is_code(library, monitor->calls.stop)));
}

static void search(struct library *library)
{
	size_t found = 0;

	for (int i = 0; i < library->object.dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &library->object.dlpi_phdr[i];
		uintptr_t data = library->object.dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (uintptr_t at = (data + sizeof(void *) - 1) & -sizeof(void *);
		     at + sizeof(struct monitor) <= data + segment->p_filesz && found < MAX_MONITORS;
		     at += sizeof(void *))
			if (looks_like_monitor(library, (struct monitor *)at))
				library->monitors[found++] = (struct monitor *)at;
	}
	library->is_searched = true;
}

/* Needs the lock. Returns whether the library has a cache that is new to us, and perhaps @why_not. */
static bool hook_library(struct library *library, const struct usrc_obstacle **why_not)
{
	bool is_new = false;

	if (!library->is_searched) {
		search(library);
		is_new = !library->monitors[0];
		*why_not = is_new ? USRC_UNKNOWN_LAYOUT : NULL;
	}
	for (size_t i = 0; i < MAX_MONITORS && library->monitors[i]; i++) {
		struct monitor *monitor = library->monitors[i];

		if (READ_ONCE(monitor->state) != RUNNING || is_hooked(monitor))
			continue;
		is_new = true;
		if (library->version < OLDEST_VERSION)
			*why_not = library->version ? USRC_OBSTACLE(VERSION, "it is older than 1.16") :
						      BUILT_IN;
		else if (!is_code(library, monitor->calls.subscribe) ||
			 !is_code(library, monitor->calls.valid) || !hook_monitor(monitor))
			*why_not = USRC_UNKNOWN_LAYOUT;
	}
	return is_new;
}

void usrc_libfabric_registering(const void *caller)
{
	const struct usrc_obstacle *why_not = NULL;
	char version[24] = "";
	bool is_new = false;

	usrc_guard_lock();
	for (struct library *library = libraries; library < libraries + MAX_LIBRARIES; library++) {
		if ((uintptr_t)caller < library->start || (uintptr_t)caller >= library->end)
			continue;
		is_new = hook_library(library, &why_not);
		if (is_new && library->version)
			snprintf(version, sizeof(version), "%u.%u", library->version >> 16,
				 library->version & 0xffff);
		break;
	}
	usrc_guard_unlock();
	if (why_not)
		usrc_report_cache(USRC_LIBFABRIC, version, why_not);
	else if (is_new)
		usrc_cache_found(USRC_LIBFABRIC, version);
}

void usrc_libfabric_registered(void *mr, struct usrc_range range)
{
	last_mr = mr;
	last_range = range;
}

/* MPICH can be built with a libfabric inside it that exports nothing. */
static bool has_monitors(const struct dl_phdr_info *object)
{
	if (!usrc_object_needs(object, "libibverbs"))
		return false;
	return usrc_object_symbol(object, "fi_version") || usrc_object_symbol(object, "fi_prov_ini") ||
	       (usrc_object_is_named(object, "libmpi") && usrc_object_slot(object, "ibv_dereg_mr") &&
		usrc_object_has_string(object, "mr_cache_monitor"));
}

static struct library describe(const struct dl_phdr_info *object)
{
	struct library library = { .start = UINTPTR_MAX };

	library.object.dlpi_addr = object->dlpi_addr;
	library.object.dlpi_phdr = object->dlpi_phdr;
	library.object.dlpi_phnum = object->dlpi_phnum;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];

		if (segment->p_type != PT_LOAD)
			continue;
		library.start = min_size(library.start, object->dlpi_addr + segment->p_vaddr);
		library.end = max_size(library.end, object->dlpi_addr + segment->p_vaddr + segment->p_memsz);
	}
	return library;
}

static uint32_t version_of(const struct dl_phdr_info *object)
{
	uint32_t (*get_version)(void);

	get_version = usrc_object_symbol(object, "fi_version");
	if (!get_version && usrc_object_symbol(object, "fi_prov_ini"))
		get_version = usrc_find_symbol("fi_version");
	return get_version ? get_version() : 0;
}

bool usrc_libfabric_adopt(const struct dl_phdr_info *object)
{
	static bool is_prepared;
	bool is_libfabric = has_monitors(object) && usrc_guard_prepare(USRC_LIBFABRIC);
	struct library fresh, *place = NULL;

	is_prepared |= is_libfabric;
	if (!is_prepared)
		return false;

	fresh = describe(object);
	fresh.version = is_libfabric ? version_of(object) : 0;
	usrc_guard_lock();
	for (struct library *library = libraries; library < libraries + MAX_LIBRARIES; library++) {
		/* That library has been unloaded, or is this one. */
		if (library->start < fresh.end && fresh.start < library->end)
			*library = (struct library) {};
		if (!library->end && !place)
			place = library;
	}
	if (is_libfabric && place)
		*place = fresh;
	usrc_guard_unlock();
	if (is_libfabric && !place)
		usrc_report_cache(USRC_LIBFABRIC, NULL,
				  USRC_OBSTACLE(TWO_COPIES, "it has been loaded more than 16 times"));
	return is_libfabric;
}
