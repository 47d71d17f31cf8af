// SPDX-License-Identifier: MIT
#include "buffer.h"
#include "judge.h"

struct task {
	const struct way *way;
	const struct target *target;
};

struct round {
	const struct way *way;
	struct adapter adapter;
	struct memory memory;
	enum direction direction;
	unsigned int pattern;	/* of the last transfer */
	size_t wrong;		/* how many of its bytes were */
};

static const unsigned int access_for[DIRECTIONS] = { SEND_ACCESS, RECEIVE_ACCESS };
static const char *const doing[DIRECTIONS] = { "sending", "receiving" };

const char *bytes_name(enum bytes bytes)
{
	static const char *const names[] = {
		[BYTES_RIGHT] = "right", [BYTES_OLD] = "old", [BYTES_CORRUPT] = "corrupt"
	};

	return names[bytes];
}

/* As in a program, a buffer is written before it is registered to send, but not to receive. */
static void prepare_transfer(struct round *round)
{
	trial_step("filling the buffer");
	round->pattern = pattern_new();
	if (round->direction == SEND)
		pattern_fill(round->memory.addr, 0, round->memory.len, round->pattern);
	trial_step("registering the buffer");
}

/* @before is the pattern that the buffer held before the change, or 0 if there has been none. */
static enum bytes transfer(struct round *round, const struct ibv_mr *mr, unsigned int before)
{
	const unsigned int patterns[2] = { round->pattern, before };
	const struct memory *memory = &round->memory;
	size_t counts[2];

	if (round->direction == SEND) {
		adapter_send(&round->adapter, mr, memory->addr, memory->len, patterns, counts);
		round->wrong = memory->len - counts[0];
		if (!round->wrong)
			return BYTES_RIGHT;
		return counts[1] == round->wrong ? BYTES_OLD : BYTES_CORRUPT;
	}

	adapter_receive(&round->adapter, mr, memory->addr, memory->len, round->pattern);
	round->wrong = memory->len - pattern_count(memory->addr, 0, memory->len, round->pattern);
	if (!round->wrong)
		return BYTES_RIGHT;
	/* If the missing bytes went to the old pages, the same registration can fetch them back. */
	adapter_send(&round->adapter, mr, memory->addr, memory->len, patterns, counts);
	return counts[0] == memory->len ? BYTES_OLD : BYTES_CORRUPT;
}

static void begin(struct round *round)
{
	trial_step("making the buffer");
	round->way->make(&round->memory);
	prepare_transfer(round);
}

static void first_transfer(struct round *round, const struct ibv_mr *mr, const char *through)
{
	if (transfer(round, mr, 0) != BYTES_RIGHT)
		trial_end(WRONG_BYTES, "Bytes were wrong in %s through %s, before any page was replaced.",
			  doing[round->direction], through);
}

/* Returns the pattern that the old pages hold. */
static unsigned int replace(struct round *round)
{
	unsigned int before = round->pattern;

	trial_step("replacing the pages");
	round->way->replace(&round->memory);
	prepare_transfer(round);
	return before;
}

static void control_round(struct round *round, enum bytes *bytes)
{
	struct memory *memory = &round->memory;
	struct ibv_mr *mr;

	begin(round);
	mr = adapter_register(round->adapter.pd, memory->addr, memory->len, access_for[round->direction]);
	first_transfer(round, mr, "bare verbs");
	*bytes = transfer(round, mr, replace(round));
	if (*bytes != BYTES_OLD)
		trial_remark(NOT_TRIED, "A registration kept across the change did not give the old bytes, so the check proves nothing here.");
	trial_step("deregistering the buffer");
	adapter_deregister(mr);
	memory_release(memory);
}

static const struct usrcache_reg *get(struct round *round, struct usrcache *cache)
{
	const struct usrcache_reg *reg;
	int err = usrcache_get(cache, round->memory.addr, round->memory.len,
			       access_for[round->direction], &reg);

	if (err)
		cache_get_failed(err);
	return reg;
}

static void cached_round(struct round *round, enum bytes *bytes)
{
	struct usrcache *cache = adapter_cache(round->adapter.pd);
	const struct usrcache_reg *reg;
	unsigned int before;

	if (!cache)
		trial_end(NOT_TRIED, "%s", usrcache_last_error());
	begin(round);
	reg = get(round, cache);
	first_transfer(round, usrcache_verbs_mr(reg), "the cache");
	usrcache_put(cache, reg);

	/* A cache that keeps nothing is never stale, so see it hit first. */
	usrcache_put(cache, get(round, cache));
	if (!cache_stats(cache).hits)
		trial_remark(NOT_TRIED, "The cache did not keep the registration, so the check proves nothing here.%s",
			     memlock_hint());

	before = replace(round);
	reg = get(round, cache);
	*bytes = transfer(round, usrcache_verbs_mr(reg), before);
	if (*bytes != BYTES_RIGHT)
		trial_remark(WRONG_BYTES, "%zu of %zu bytes were wrong in %s through the cache.",
			     round->wrong, round->memory.len, doing[round->direction]);
	trial_step("destroying the cache");
	usrcache_put(cache, reg);
	usrcache_destroy(cache);
	memory_release(&round->memory);
}

static void run_rounds(const void *arg, void *found)
{
	const struct task *task = arg;
	struct round round = { .way = task->way };
	struct rounds *rounds = found;

	if (round.way->prepare)
		round.way->prepare(&round.memory);
	adapter_connect(&round.adapter, task->target);
	/* The controls come first, since they say something even on a node with no module. */
	for (round.direction = SEND; round.direction < DIRECTIONS; round.direction++)
		control_round(&round, &rounds->control[round.direction]);
	for (round.direction = SEND; round.direction < DIRECTIONS; round.direction++)
		cached_round(&round, &rounds->cached[round.direction]);
}

struct verdict judge_way(const struct way *way, const struct target *target, struct rounds *rounds)
{
	const struct task task = { way, target };

	return trial_run(run_rounds, &task, rounds, sizeof(*rounds));
}
