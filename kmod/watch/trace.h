/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM usrcache

#if !defined(USRCACHE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define USRCACHE_TRACE_H

#include <linux/pid.h>
#include <linux/tracepoint.h>

#include "watch/match.h"
#include "watch/watch.h"

DECLARE_EVENT_CLASS(usrcache_watch_class,
	TP_PROTO(const struct usrcache_watch *watch),
	TP_ARGS(watch),
	TP_STRUCT__entry(
		__field(pid_t, owner)
		__field(u64, id)
		__field(unsigned long, start)
		__field(unsigned long, end)
	),
	TP_fast_assign(
		__entry->owner = pid_nr(watch->ctx->owner);
		__entry->id = watch->id;
		__entry->start = watch->range.start;
		__entry->end = watch->range.last + 1;
	),
	TP_printk("owner=%d id=%#llx range=%#lx-%#lx",
		  __entry->owner, __entry->id, __entry->start, __entry->end)
);

DEFINE_EVENT(usrcache_watch_class, usrcache_watch,
	TP_PROTO(const struct usrcache_watch *watch),
	TP_ARGS(watch)
);

DEFINE_EVENT(usrcache_watch_class, usrcache_death,
	TP_PROTO(const struct usrcache_watch *watch),
	TP_ARGS(watch)
);

DEFINE_EVENT(usrcache_watch_class, usrcache_unwatch,
	TP_PROTO(const struct usrcache_watch *watch),
	TP_ARGS(watch)
);

/* Fires in the task that changes the mapping, so the trace names the culprit. */
TRACE_EVENT(usrcache_event,
	TP_PROTO(const struct usrcache_watch *watch, const struct usrcache_invalidation *inv),
	TP_ARGS(watch, inv),
	TP_STRUCT__entry(
		__field(pid_t, owner)
		__field(int, event)
		__field(u64, id)
		__field(unsigned long, start)
		__field(unsigned long, end)
	),
	TP_fast_assign(
		__entry->owner = pid_nr(watch->ctx->owner);
		__entry->event = inv->event;
		__entry->id = watch->published ? watch->id : 0;
		__entry->start = inv->start;
		__entry->end = inv->end;
	),
	TP_printk("owner=%d id=%#llx range=%#lx-%#lx mmu_notifier_event=%d",
		  __entry->owner, __entry->id, __entry->start, __entry->end, __entry->event)
);

TRACE_DEFINE_ENUM(USRCACHE_SAME);
TRACE_DEFINE_ENUM(USRCACHE_DIFFERENT);
TRACE_DEFINE_ENUM(USRCACHE_BUSY);
TRACE_DEFINE_ENUM(USRCACHE_ABSENT);

TRACE_EVENT(usrcache_compare,
	TP_PROTO(const struct usrcache_watch *watch, enum usrcache_verdict verdict),
	TP_ARGS(watch, verdict),
	TP_STRUCT__entry(
		__field(pid_t, owner)
		__field(int, verdict)
		__field(u64, id)
	),
	TP_fast_assign(
		__entry->owner = pid_nr(watch->ctx->owner);
		__entry->verdict = verdict;
		__entry->id = watch->id;
	),
	TP_printk("owner=%d id=%#llx verdict=%s", __entry->owner, __entry->id,
		  __print_symbolic(__entry->verdict,
				   { USRCACHE_SAME, "same" },
				   { USRCACHE_DIFFERENT, "different" },
				   { USRCACHE_BUSY, "busy" },
				   { USRCACHE_ABSENT, "absent" }))
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH watch
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
