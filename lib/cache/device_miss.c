// SPDX-License-Identifier: MIT
/*
 * Making a device entry: ask whose memory it is, register it, and ask again.
 *
 * The entry records the identities that were read before the registration. If the memory is freed
 * and allocated again meanwhile, the registration may be of the old memory or the new. The entry
 * has the old identity either way, so no hit can use it.
 *
 * It registers whole allocations, so that any other buffer in them hits. UCX does the same
 * (REG_WHOLE_ALLOC, in cuda_copy_md.c), and like it we settle for the request's own pages
 * where the adapter's window onto the device is too small.
 */
#include "cache/miss.h"
#include "cache/provider.h"
#include "cache/tree.h"
#include "core/pages.h"

/* To register more than was asked, host entries are evicted for at most this many rounds. */
#define OPTIONAL_ROUNDS 3

/*
 * Good entries are evicted for a whole allocation only if it is at most this many bytes, or this
 * many times the request. Otherwise two large ones that do not fit together would evict each
 * other, and every small get would pay for registering one of them.
 */
#define EVICT_BYTES (64 << 20)
#define EVICT_FACTOR 4

/* What the providers said of a request. */
struct survey {
	unsigned int provider;	/* its number, or 0 if the range is not all one provider's */
	int not_cacheable;	/* as in struct plan */
	uintptr_t start, end;	/* of the allocations that the request touches */
	struct identity identity;	/* it owns the span */
	bool was_too_large;	/* an earlier miss could not have the whole of them */
};

/* One attempt's work with the device, which is done without the lock. */
struct attempt {
	struct usrcache_request what;
	bool is_optional;	/* it is more than was asked */
	bool may_evict;

	void *handle;
	unsigned int failures;
	bool by_dmabuf;
};

/* Notes one more allocation, which starts at @addr. Returns why it cannot, or 0. */
static int add_part(struct survey *survey, uintptr_t addr, uint64_t id)
{
	struct span *span = survey->identity.span;

	if (!span) {
		span = usrc_pages_alloc(sizeof(*span), USRC_FORK_UNMAPPED);
		if (!span)
			return -ENOMEM;
		span->parts[span->count++] = (struct part) { survey->start, survey->identity.id };
		survey->identity.span = span;
	}
	if (span->count == ARRAY_SIZE(span->parts))
		return -EFBIG;
	span->parts[span->count++] = (struct part) { addr, id };
	return 0;
}

/* Adds the allocations that follow, up to @end, and prepares them. It runs without the lock. */
static int survey_rest(struct usrcache *cache, struct survey *survey, uintptr_t end)
{
	while (survey->end < end) {
		struct usrcache_allocation next;
		int number = usrc_providers_query(cache, survey->end, &next), err;

		if (number != (int)survey->provider) {
			survey->provider = 0;
			return 0;
		}
		err = usrc_provider_prepare(cache, number, &next);
		if (err)
			return err;
		if (!survey->not_cacheable)
			survey->not_cacheable = next.flags ? -EOPNOTSUPP :
							     add_part(survey, survey->end, next.id);
		survey->end = allocation_end(&next);
	}
	return 0;
}

static bool may_widen(const struct usrcache *cache, unsigned int access)
{
	return !(attr_of(cache)->flags & USRCACHE_NO_MERGE) &&
	       !(access & settings_of(cache)->driver.narrow_access);
}

/*
 * Tells whether the cache has an entry of the first allocation, which has then been prepared.
 * Sets was_too_large if such an entry could have covered all of it, and does not.
 */
static bool recall(const struct usrcache *cache, struct survey *survey)
{
	const struct entry *entry;
	bool known = false;

	tree_for_each(entry, cache->device.tree, survey->start, survey->end) {
		if (entry->state != ENTRY_LIVE ||
		    !entry_is_of(entry, survey->provider, survey->identity.id))
			continue;
		known = true;
		if (entry->reg.len < survey->end - survey->start && may_widen(cache, entry->reg.access))
			survey->was_too_large = true;
	}
	return known;
}

/*
 * Fills in a zeroed survey, and has the allocations prepared. A piece is cut off at the end of
 * the first. Returns 0, HOST_MEMORY, or the error from preparing. It drops the lock.
 */
static int take_survey(struct usrcache *cache, struct usrcache_request *request, bool is_piece,
		       struct survey *survey)
{
	uintptr_t addr = (uintptr_t)request->addr;
	struct usrcache_allocation first;
	int number, err = 0;
	bool known;
	int cancel;

	cancel = usrc_cache_step_out(cache);
	number = usrc_providers_query(cache, addr, &first);
	usrc_cache_step_in(cache, cancel);
	if (number <= 0)
		return number ? 0 : HOST_MEMORY;

	survey->provider = number;
	survey->not_cacheable = first.flags ? -EOPNOTSUPP : 0;
	survey->start = (uintptr_t)first.addr;
	survey->end = allocation_end(&first);
	survey->identity.id = first.id;
	if (is_piece)
		request->len = min_size(request->len, survey->end - addr);
	known = recall(cache, survey);

	cancel = usrc_cache_step_out(cache);
	if (!known)
		err = usrc_provider_prepare(cache, number, &first);
	err = err ?: survey_rest(cache, survey, addr + request->len);
	usrc_cache_step_in(cache, cancel);
	return err;
}

/* The least that will do: the request's pages, as far as its allocations go. */
static struct plan plan_pages(const struct usrcache *cache, const struct usrcache_request *request,
			      const struct survey *survey)
{
	struct plan plan = usrc_plan_exact(cache, request);

	/* Such a plan is of the request's exact bytes, and so lies within the allocations already. */
	if (!usrc_plan_takes_pages(cache, request))
		return plan;
	plan.start = max_size(plan.start, survey->start);
	plan.end = min_size(plan.end, survey->end);
	if (limits_of(cache)->monitor == USRCACHE_MONITOR_NONE)
		plan.not_cacheable = -ENODEV;
	else if (!limits_of(cache)->max_entries || plan.end - plan.start > cache->device.max_bytes)
		plan.not_cacheable = -EFBIG;
	else
		plan.not_cacheable = survey->not_cacheable;
	return plan;
}

static bool is_worth_evicting_for(const struct usrcache_request *request, const struct plan *plan)
{
	size_t len = plan->end - plan->start;

	return len <= EVICT_BYTES || len / EVICT_FACTOR <= request->len;
}

/* How many bytes the cache would grow by, since a new entry replaces those that it covers. */
static size_t growth(const struct usrcache *cache, const struct survey *survey,
		     const struct plan *plan)
{
	size_t bytes = plan->end - plan->start;
	const struct entry *entry;

	tree_for_each(entry, cache->device.tree, plan->start, plan->end)
		if (entry->state == ENTRY_LIVE && !entry->identity.span == !survey->identity.span &&
		    access_allows(plan->access, entry->reg.access) &&
		    entry_start(entry) >= plan->start && entry_end(entry) <= plan->end)
			bytes -= min_size(bytes, entry->reg.len);
	return bytes;
}

/*
 * Frees room for a plan before it is registered, because the limit stands for a window that
 * the adapter cannot exceed even for a moment. Returns whether the plan fits. It drops the lock.
 *
 * Without @may_evict, call_reg() will not make room in the adapter either. So all entries whose
 * memory has been freed go now, even if the limit is not reached.
 */
static bool clear_way(struct usrcache *cache, const struct survey *survey, const struct plan *plan,
		      bool may_evict)
{
	bool fits;

	if (may_evict && has_room(&cache->device, growth(cache, survey, plan)) &&
	    !is_at_max_entries(cache)) {
		usrc_deregister(cache, DEREG_BATCH);
		return true;
	}
	usrc_identity_sweep_for_room(cache, may_evict ? SWEEP_BATCH : SIZE_MAX);
	if (may_evict)
		fits = usrc_make_room(cache, &cache->device, growth(cache, survey, plan));
	else
		fits = has_room(&cache->device, growth(cache, survey, plan));
	usrc_deregister(cache, SIZE_MAX);
	return fits;
}

/* Adds the rights of entries that cover the plan, so that requests for different rights all hit. */
static void add_rights(const struct usrcache *cache, struct plan *plan)
{
	const struct entry *entry;

	tree_for_each(entry, cache->device.tree, plan->start, plan->start + 1)
		if (entry_allows(entry, plan->access & ~RIGHTS) && entry_end(entry) >= plan->end)
			plan->access |= entry->reg.access;
}

/* Extends a plan to whole allocations if it can, and makes room for it. It drops the lock. */
static void widen(struct usrcache *cache, const struct usrcache_request *request,
		  const struct survey *survey, struct plan *plan)
{
	struct plan whole = { .start = survey->start, .end = survey->end, .access = plan->access };
	size_t most = min_size(cache->device.max_bytes, settings_of(cache)->driver.max_reg_len);

	/* Whatever was at these addresses before must neither lend its rights nor stay pinned. */
	usrc_identity_sweep_range(cache, survey->start, survey->end, survey->provider,
				  survey->identity.id);
	if (may_widen(cache, plan->access) && !survey->was_too_large && whole.end - whole.start <= most) {
		add_rights(cache, &whole);
		if (clear_way(cache, survey, &whole, is_worth_evicting_for(request, &whole))) {
			*plan = whole;
			return;
		}
	}
	add_rights(cache, plan);
	clear_way(cache, survey, plan, true);
}

/* The registration keeps the dma-buf alive by itself, so the descriptor is closed at once. */
static int reg_by_dmabuf(struct usrcache *cache, struct attempt *attempt)
{
	const struct usrc_driver *driver = &settings_of(cache)->driver;
	const struct usrcache_request *what = &attempt->what;
	const struct usrcache_provider *provider = what->provider;
	uint64_t offset = 0;
	int fd = -1, err;

	if (!driver->reg_dmabuf || !provider->export_dmabuf)
		return -EOPNOTSUPP;
	err = provider->export_dmabuf(provider->ctx, what->addr, what->len, &fd, &offset);
	if (err) {
		usrc_log(&cache->client, USRC_LOG_INFO, "%s cannot export %p+%zu: %d", provider->name,
			 what->addr, what->len, err);
		return -EOPNOTSUPP;
	}
	err = driver->reg_dmabuf(attr_of(cache)->ctx, what, fd, offset, &attempt->handle);
	/* Unlike close(), this is not a cancellation point. */
	syscall(SYS_close, fd);
	usrc_log(&cache->client, err ? USRC_LOG_INFO : USRC_LOG_DEBUG,
		 "reg %p+%zu access %#x by dma-buf: %d", what->addr, what->len, what->access, err);
	return err;
}

/* The same order as libfabric's vrb_reg_hmem_dmabuf(), in prov/verbs/src/verbs_mr.c. */
static int reg_either_way(struct usrcache *cache, struct attempt *attempt)
{
	int first = reg_by_dmabuf(cache, attempt), err;

	attempt->by_dmabuf = !first;
	err = first ? usrc_call_reg(cache, &attempt->what, &attempt->handle) : 0;
	attempt->failures += !!err;
	/* Where only a dma-buf can work, the other way's error would hide a shortage. */
	return err && is_shortage(first) ? first : err;
}

/*
 * Registers, while room can be made. What is short is most likely the adapter's window, so the
 * device entries of the whole process give way before any host entry does.
 */
static int call_reg(struct usrcache *cache, struct attempt *attempt)
{
	size_t len = attempt->what.len;
	struct usrc_shortage window = usrc_shortage_begin(USRC_DEVICE_MEMORY, len);
	struct usrc_shortage other = usrc_shortage_begin(USRC_REGISTRATIONS,
							 attempt->is_optional ? 1 : len);

	for (;;) {
		int err = reg_either_way(cache, attempt);
		bool must_try = is_shortage(err) && !attempt->is_optional;

		if (!err || !attempt->may_evict || len > settings_of(cache)->driver.max_reg_len ||
		    !(is_shortage(err) || is_ambiguous(cache, err)))
			return err;
		if ((must_try || window.bytes_freed / 2 < len) &&
		    usrc_budget_reclaim(&cache->client, &window))
			continue;
		if (!is_shortage(err) || (!must_try && other.rounds >= OPTIONAL_ROUNDS) ||
		    !usrc_budget_reclaim(&cache->client, &other))
			return err;
	}
}

/* Returns 0 with *@result held, an error, or AGAIN if the memory changed meanwhile. */
static int try_plan(struct usrcache *cache, const struct usrcache_request *request,
		    struct survey *survey, const struct plan *plan, bool is_optional,
		    struct entry **result)
{
	const struct usrc_driver *driver = &settings_of(cache)->driver;
	struct entry *entry = usrc_miss_begin(cache, &cache->device, plan);
	struct attempt attempt = {
		.what = *request,
		.is_optional = is_optional,
		.may_evict = is_worth_evicting_for(request, plan),
	};
	bool kept = false, wants_keep;
	int err, cancel;

	if (!entry)
		return -ENOMEM;
	entry->provider = survey->provider;
	entry->identity = survey->identity;
	attempt.what.addr = entry->reg.addr;
	attempt.what.len = entry->reg.len;
	attempt.what.access = entry->reg.access;
	attempt.what.provider = provider_at(cache, survey->provider);

	cancel = usrc_cache_step_out(cache);
	if (plan->not_cacheable && driver->not_cached)
		driver->not_cached(plan->not_cacheable);
	err = call_reg(cache, &attempt);
	wants_keep = !err && driver->keep && !plan->not_cacheable && !attempt.by_dmabuf;
	if (wants_keep)
		kept = driver->keep(attempt.handle);
	usrc_cache_step_in(cache, cancel);

	cache->stats.reg_failures += attempt.failures;
	if (err) {
		/* The span stays the survey's, for the next attempt. */
		entry->identity.span = NULL;
		usrc_untrack(cache, entry);
		usrc_entry_free(cache, entry);
		return err;
	}
	survey->identity.span = NULL;
	cache->stats.registrations++;
	cache->stats.device_registrations++;
	cache->stats.dmabuf_registrations += attempt.by_dmabuf;
	entry->reg.handle = attempt.handle;
	cold_of(entry)->kept = kept;
	cold_of(entry)->eager = attr_of(cache)->flags & USRCACHE_EAGER || (wants_keep && !kept);

	if (!plan->not_cacheable && !usrc_identity_check(cache, entry)) {
		usrc_set_idle(cache, entry);
		return AGAIN;
	}
	usrc_miss_finish(cache, request, entry);
	*result = entry;
	return 0;
}

static int register_surveyed(struct usrcache *cache, const struct usrcache_request *request,
			     struct survey *survey, struct entry **entry)
{
	const struct plan least = plan_pages(cache, request, survey);
	struct plan most = least;

	if (!least.not_cacheable)
		widen(cache, request, survey, &most);
	if (most.start != least.start || most.end != least.end || most.access != least.access) {
		int err = try_plan(cache, request, survey, &most, true, entry);

		/* Whatever went wrong with more than was asked, the request alone may do. */
		if (err >= 0)
			return err;
	}
	return try_plan(cache, request, survey, &least, false, entry);
}

int usrc_device_miss(struct usrcache *cache, struct usrcache_request *request, enum miss_of of,
		     struct entry **entry)
{
	int err = AGAIN;

	request->provider = NULL;
	for (int i = 0; err == AGAIN; i++) {
		struct survey survey = {};

		err = take_survey(cache, request, of != MISS_OF_GET, &survey);
		cache->stats.device_misses += !i && survey.provider && of != MISS_OF_HALF;
		survey.was_too_large |= of == MISS_OF_HALF;
		if (i == MAX_ATTEMPTS)
			survey.not_cacheable = -EAGAIN;
		if (!err)
			err = survey.provider ? register_surveyed(cache, request, &survey, entry) :
						UNKNOWN_MEMORY;
		if (err < 0)
			request->provider = provider_at(cache, survey.provider);
		usrc_pages_free(survey.identity.span, sizeof(*survey.identity.span));
	}
	return err;
}
