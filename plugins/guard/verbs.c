// SPDX-License-Identifier: MIT
/* A runtime's calls of libibverbs, which tell us that an adapter is about to pin pages. */
#include "runtimes.h"

/* From <infiniband/verbs.h>, which the guard is built without. */
#define ACCESS_WRITES 0x1b		/* LOCAL_WRITE, REMOTE_WRITE, REMOTE_ATOMIC and MW_BIND */
#define ACCESS_ON_DEMAND 0x40

#define LIBIBVERBS "ibv_port_state_str"

enum { REG_MR, REG_MR_IOVA, REG_MR_IOVA2, DEREG_MR, NR_HOOKS };

static struct usrc_hook hooks[NR_HOOKS];

static void *reg_mr(void *pd, void *addr, size_t length, int access);
static void *reg_mr_iova(void *pd, void *addr, size_t length, uint64_t iova, int access);

/* Under --cache, our own cache serves a runtime only if that has none. */
static void *choose_function(const struct usrc_hook *hook)
{
	struct usrc_counters *counters;

	if (hook->next == hook->beyond_us || usrc_any_cache_found())
		return hook->beyond_us;
	counters = usrc_counters();
	if (counters)
		usrc_count(&counters->runtime_calls, 1);
	return hook->next;
}

static void *register_range(int call, const void *caller, void *pd, void *addr, size_t length,
			    uint64_t iova, int access)
{
	const struct usrc_range range = { addr, length };
	bool pins = !(access & ACCESS_ON_DEMAND);
	void *function, *mr;

	usrc_libfabric_registering(caller);
	function = choose_function(&hooks[call]);
	if (pins)
		usrc_pinning_begin(&range, access & ACCESS_WRITES);
	if (call == REG_MR)
		mr = ((__typeof__(&reg_mr))function)(pd, addr, length, access);
	else
		mr = ((__typeof__(&reg_mr_iova))function)(pd, addr, length, iova, access);
	if (pins)
		usrc_pinning_end(&range, mr);
	usrc_libfabric_registered(pins ? mr : NULL, range);
	return mr;
}

static void *reg_mr(void *pd, void *addr, size_t length, int access)
{
	return register_range(REG_MR, __builtin_return_address(0), pd, addr, length, 0, access);
}

static void *reg_mr_iova(void *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return register_range(REG_MR_IOVA, __builtin_return_address(0), pd, addr, length, iova, access);
}

static void *reg_mr_iova2(void *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return register_range(REG_MR_IOVA2, __builtin_return_address(0), pd, addr, length, iova, access);
}

/* The entry goes first, since another thread may be given the same pointer at once. */
static int dereg_mr(void *mr)
{
	usrc_entry_remove(mr);
	return call_next(hooks[DEREG_MR], dereg_mr, mr);
}

static struct usrc_hook hooks[NR_HOOKS] = {
	[REG_MR] = { .name = "ibv_reg_mr", .ours = reg_mr, .library = LIBIBVERBS },
	[REG_MR_IOVA] = { .name = "ibv_reg_mr_iova", .ours = reg_mr_iova, .library = LIBIBVERBS },
	[REG_MR_IOVA2] = { .name = "ibv_reg_mr_iova2", .ours = reg_mr_iova2, .library = LIBIBVERBS },
	[DEREG_MR] = { .name = "ibv_dereg_mr", .ours = dereg_mr, .library = LIBIBVERBS },
};

void usrc_verbs_adopt(const struct dl_phdr_info *object, enum usrc_runtime runtime)
{
	const struct usrc_obstacle *why_not;

	if (!usrc_object_needs(object, "libibverbs") || !usrc_guard_prepare(runtime))
		return;
	why_not = usrc_hook(object, hooks, NR_HOOKS);
	if (!why_not && usrc_object_slot(object, "ibv_reg_mr_ex"))
		why_not = USRC_OBSTACLE(VERSION,
					"it registers with ibv_reg_mr_ex, which this release of usrcache does not follow");
	if (why_not)
		usrc_report_cache(runtime, NULL, why_not);
}
