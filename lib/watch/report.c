// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "watch/report.h"

static const char *const monitor_names[] = { "auto", "kernel", "manual", "none" };

/* It makes one write, so that ranks which share a terminal do not mix their lines. */
void usrc_print(const struct usrc_settings *settings, const char *format, ...)
{
	char line[1280];
	va_list args;
	size_t len;

	len = snprintf(line, sizeof(line), "usrcache[%d] %s: ", getpid(), settings->name);
	va_start(args, format);
	vsnprintf(line + len, sizeof(line) - len, format, args);
	va_end(args);
	len = strlen(line);
	line[len++] = '\n';
	syscall(SYS_write, STDERR_FILENO, line, len);
}

void usrc_report_start(struct usrc_client *client, enum usrcache_monitor monitor)
{
	const struct usrc_settings *settings = client->settings;

	usrc_log(settings, USRC_LOG_INFO, "monitor %s, max_entries %zu, max_bytes %zu",
		 monitor_names[monitor], settings->max_entries, settings->max_bytes);
	store_release(&client->summary_due, settings->summary);
}

void usrc_report_summary(struct usrc_client *client)
{
	struct usrcache_stats s;
	char device[512] = "";

	if (!__atomic_exchange_n(&client->summary_due, false, __ATOMIC_ACQUIRE))
		return;
	client->ops->peek_stats(client, &s);
	if (s.max_device_bytes || s.device_misses)
		snprintf(device, sizeof(device),
			 " device_hits=%" PRIu64 " device_misses=%" PRIu64
			 " device_registrations=%" PRIu64 " device_uncached=%" PRIu64
			 " device_evictions=%" PRIu64 " device_invalidations=%" PRIu64
			 " device_entries=%" PRIu64 " device_bytes=%" PRIu64
			 " dmabuf_registrations=%" PRIu64 " provider_failures=%" PRIu64,
			 s.device_hits, s.device_misses, s.device_registrations, s.device_uncached,
			 s.device_evictions, s.device_invalidations, s.device_entries, s.device_bytes,
			 s.dmabuf_registrations, s.provider_failures);
	usrc_print(client->settings,
		   "monitor=%s hits=%" PRIu64 " misses=%" PRIu64 " registrations=%" PRIu64
		   " deregistrations=%" PRIu64 " uncached=%" PRIu64 " evictions=%" PRIu64
		   " invalidations=%" PRIu64 " merges=%" PRIu64 " reg_failures=%" PRIu64
		   " dereg_failures=%" PRIu64 " entries=%" PRIu64 " bytes=%" PRIu64 "%s",
		   monitor_names[s.monitor], s.hits, s.misses, s.registrations,
		   s.deregistrations, s.uncached, s.evictions, s.invalidations, s.merges,
		   s.reg_failures, s.dereg_failures, s.entries, s.bytes, device);
}

/* A signal handler may call exit() while its thread holds any of our locks, so take none. */
static __attribute__((__destructor__)) void report_at_exit(void)
{
	usrc_clients_walk_unlocked(usrc_report_summary);
}
