// SPDX-License-Identifier: GPL-2.0-only
/* Valid requests, and the ways to spoil them. */
#include <errno.h>
#include <sys/uio.h>

#include "fuzz.h"

/* Values at which a range check is most likely to be wrong. */
static uint64_t edge_value(struct dice *dice)
{
	static const unsigned int bits[] = { 0, 12, 21, 31, 32, 40, 47, 56, 63 };
	const uint64_t offsets[] = { 0, 1, -1UL, PAGE, -PAGE };
	uint64_t base = one_in(dice, 4) ? 0 : 1ULL << pick(dice, bits);

	return (one_in(dice, 4) ? -base : base) + pick(dice, offsets);
}

static void mangle(const struct op *op, union op_arg *arg, struct dice *dice)
{
	size_t nr_fields = (op->size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	uint64_t *field = &arg->fields[roll(dice, nr_fields)];

	switch (roll(dice, 7)) {
	case 0:
		*field ^= 1ULL << roll(dice, 64);
		break;
	case 1:
		*field = edge_value(dice);
		break;
	case 2:
		*field += (roll(dice, 9) - 4) * PAGE;
		break;
	case 3:
		/* So that it wraps when it is added to another. */
		*field = edge_value(dice) - arg->fields[roll(dice, nr_fields)];
		break;
	case 4:
		arg->words[roll(dice, 2 * nr_fields)] = roll(dice, 16);
		break;
	case 5:
		*field = dice_bits(dice);
		break;
	default:
		/* Another release's struct, perhaps with a field that the module lacks. */
		arg->size = roll(dice, sizeof(*arg) + 1);
		pick(dice, arg->words) |= one_in(dice, 2);
	}
}

/* A pointer to nothing, or to a copy of @arg in memory that other threads are changing. */
static void *misplace(const struct test_state *state, union op_arg *arg, struct dice *dice)
{
	struct iovec from = { arg, sizeof(*arg) }, to = from;

	if (one_in(dice, 3))
		return (void *)(uintptr_t)edge_value(dice);
	to.iov_base = state_range(state, dice).addr + PAGE - roll(dice, sizeof(*arg));
	process_vm_writev(getpid(), &from, 1, &to, 1, 0);
	return to.iov_base;
}

static void expect(bool ok, const struct op *op, const union op_arg *arg, int err)
{
	if (ok)
		return;
	fprintf(stderr, "# %s gave %d for", op->name, err);
	for (size_t i = 0; i < op->size / sizeof(uint64_t); i++)
		fprintf(stderr, " %#llx", (unsigned long long)arg->fields[i]);
	fprintf(stderr, "\n");
	abort();
}

void fuzz_request(struct test_state *state, struct dice *dice, struct tally *tally)
{
	const struct op *op = &ops[roll(dice, nr_ops)];
	union op_arg arg;
	void *at = &arg;
	int err;

	if (op->stage && one_in(dice, 2))
		op->stage(state, dice);
	op_compose(op, state, dice, &arg);
	while (one_in(dice, 3))
		mangle(op, &arg, dice);
	if (op->command && one_in(dice, 8)) {
		/* We will not learn its id, and so could never remove a watch that is kept. */
		if (op->command == USRCACHE_IOC_WATCH)
			arg.words[offsetof(struct usrcache_ioc_watch, flags) / 4] &= ~USRCACHE_WATCH_KEEP;
		at = misplace(state, &arg, dice);
	}

	err = op_call(op, state, at);
	expect(op_may_give(op, err), op, &arg, err);
	if (err) {
		count_one(tally->refused[op - ops]);
		return;
	}
	count_one(tally->granted[op - ops]);
	if (op->keep && at == &arg)
		op->keep(state, &arg);
}

void fuzz_as_stranger(struct test_state *state, struct dice *dice)
{
	for_each_op(op) {
		union op_arg arg;
		int err;

		op_compose(op, state, dice, &arg);
		err = op_call(op, state, &arg);
		expect(op->any_mm ? op_may_give(op, err) : err == -EPERM, op, &arg, err);
	}
}
