// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core/util.h"
#include "device_ops.h"

static int call_open(struct test_state *state, const void *arg)
{
	int flags = *(const int *)arg & (O_ACCMODE | O_NONBLOCK | O_APPEND | O_DIRECT | O_SYNC);
	int fd = open(USRCACHE_DEVICE, flags | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	close(fd);
	return 0;
}

struct mmap_arg {
	uint64_t len, offset;
	uint32_t prot, flags;
};

static void compose_mmap(struct test_state *state, struct dice *dice, void *arg)
{
	*(struct mmap_arg *)arg = (struct mmap_arg) { PAGE, 0, PROT_READ, MAP_SHARED };
}

static int call_mmap(struct test_state *state, const void *arg)
{
	const struct mmap_arg *map = arg;
	int flags = (int)map->flags & (MAP_TYPE | MAP_POPULATE | MAP_NORESERVE | MAP_GROWSDOWN);
	const volatile struct usrcache_page *page;

	page = mmap(NULL, map->len, (int)map->prot, flags, state->fd, (off_t)map->offset);
	if (page == MAP_FAILED)
		return -errno;
	if (map->prot & PROT_READ)
		(void)page->changes;
	munmap((void *)page, map->len);
	return 0;
}

struct read_arg {
	uint64_t buffer, count;
};

static void stage_watch(struct test_state *state, struct dice *dice)
{
	op_run(op_of(USRCACHE_IOC_WATCH), state, dice);
}

/* Leaves read() several watches to compare, and to report unless the memory is shared. */
static void stage_deaths(struct test_state *state, struct dice *dice)
{
	struct range range = state_range(state, dice);

	dev_watch(state->fd, range.addr, PAGE, 0, NULL);
	dev_watch(state->fd, range.addr + range.len - PAGE, PAGE, 0, NULL);
	dev_watch(state->fd, state->buffer + HUGE_PAGE - PAGE, PAGE, 0, NULL);
	madvise(range.addr, range.len, MADV_DONTNEED);
	madvise(state->buffer + HUGE_PAGE - PAGE, PAGE, MADV_DONTNEED);
}

static void compose_read(struct test_state *state, struct dice *dice, void *arg)
{
	struct read_arg *request = arg;

	/* Sometimes into the very memory that is being watched and changed. */
	request->buffer = (uintptr_t)(one_in(dice, 4) ? state_range(state, dice).addr :
							state->buffer);
	request->count = (8 - roll(dice, 8)) * sizeof(struct usrcache_death);
}

static int call_read(struct test_state *state, const void *arg)
{
	const struct read_arg *request = arg;
	ssize_t bytes = read(state->fd, (void *)(uintptr_t)request->buffer, request->count);

	if (bytes < 0)
		return -errno;
	must(bytes && (uint64_t)bytes <= request->count && !(bytes % sizeof(struct usrcache_death)));
	return 0;
}

static void compose_watch(struct test_state *state, struct dice *dice, void *arg)
{
	struct range range = state_range(state, dice);
	struct usrcache_ioc_watch *watch = arg;

	watch->flags = state->read_only || one_in(dice, 2) ? 0 : USRCACHE_WATCH_WRITE;
	watch->flags |= one_in(dice, 2) ? USRCACHE_WATCH_SHARED : 0;
	watch->flags |= one_in(dice, 4) ? USRCACHE_WATCH_KEEP : 0;
	watch->addr = (uintptr_t)range.addr;
	watch->len = range.len;
	watch->cookie = roll(dice, UINT64_MAX);
}

static void keep_watch(struct test_state *state, const void *arg)
{
	const struct usrcache_ioc_watch *watch = arg;

	must(watch->out_id);
	if (watch->flags & USRCACHE_WATCH_KEEP) {
		unsigned int index = __atomic_fetch_add(&state->nr_kept, 1, __ATOMIC_RELAXED);

		if (index < ARRAY_SIZE(state->kept))
			state->kept[index] = watch->out_id;
		else
			dev_unwatch(state->fd, watch->out_id);
	}
	remember(&state->watches, watch->out_id);
	remember(&state->starts, watch->addr);
}

static void compose_unwatch(struct test_state *state, struct dice *dice, void *arg)
{
	((struct usrcache_ioc_unwatch *)arg)->id = recall(&state->watches, dice);
}

static void compose_grant(struct test_state *state, struct dice *dice, void *arg)
{
	struct usrcache_ioc_grant *grant = arg;

	grant->rights = USRCACHE_GRANT_READ | (one_in(dice, 4) ? 0 : USRCACHE_GRANT_MAP) |
			(state->read_only || one_in(dice, 2) ? 0 : USRCACHE_GRANT_WRITE);
	grant->id = recall(&state->watches, one_in(dice, 4) ? dice : NULL);
	grant->addr = recall(&state->starts, NULL) + (one_in(dice, 8) ? roll(dice, PAGE) : 0);
	grant->len = dice ? (1 + one_in(dice, 3) * roll(dice, 6)) * PAGE : state->len;
	grant->tag = roll(dice, UINT64_MAX);
}

static void keep_grant(struct test_state *state, const void *arg)
{
	const struct usrcache_ioc_grant *grant = arg;
	size_t index = grant->out_token.secret[0] % ARRAY_SIZE(state->tokens);

	must(grant->out_token.tag == grant->tag);
	state->tokens[index] = grant->out_token;
	remember(&state->grants, index);
}

static void stage_grant(struct test_state *state, struct dice *dice)
{
	stage_watch(state, dice);
	op_run(op_of(USRCACHE_IOC_GRANT), state, dice);
}

static void compose_revoke(struct test_state *state, struct dice *dice, void *arg)
{
	((struct usrcache_ioc_revoke *)arg)->token = state->tokens[recall(&state->grants, dice)];
}

static void compose_copy(struct test_state *state, struct dice *dice, void *arg)
{
	struct usrcache_ioc_copy *copy = arg;

	copy->flags = one_in(dice, 2) ? USRCACHE_COPY_WRITE : 0;
	copy->token = state->tokens[recall(&state->grants, dice)];
	copy->offset = roll(dice, PAGE / 2);
	copy->len = dice ? roll(dice, one_in(dice, 2) ? PAGE / 2 : 3 * PAGE) : 2 * PAGE + 1;
	copy->addr = (uintptr_t)(one_in(dice, 2) ? state_range(state, dice).addr : state->buffer);
}

static void compose_map(struct test_state *state, struct dice *dice, void *arg)
{
	((struct usrcache_ioc_map *)arg)->token = state->tokens[recall(&state->grants, dice)];
}

/* Has the kernel touch it, then moves a page of it among the memory that is being changed. */
static void keep_map(struct test_state *state, const void *arg)
{
	const struct usrcache_ioc_map *map = arg;
	char *window = (char *)(uintptr_t)map->out_addr;

	must(pwrite(state->shmem, window, 1, 0) == 1 || errno == EFAULT);
	if (map->out_len > PAGE)
		must(!munmap(window + PAGE, map->out_len - PAGE));
	if (mremap(window, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
		   state->memory + map->token.secret[1] % 8 * PAGE) == MAP_FAILED)
		must(!munmap(window, PAGE));
}

/* Moves the gates to a place of their own, where other threads may be using them already. */
static void keep_map_gates(struct test_state *state, const void *arg)
{
	void *gates = (void *)(uintptr_t)((const struct usrcache_ioc_map_gates *)arg)->out_addr;

	if (mremap(gates, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, STATE_GATES) == MAP_FAILED)
		must(!munmap(gates, PAGE));
}

static void compose_grant_gated(struct test_state *state, struct dice *dice, void *arg)
{
	struct usrcache_ioc_grant_gated *grant = arg;

	grant->id = recall(&state->watches, one_in(dice, 4) ? dice : NULL);
	grant->tag = roll(dice, UINT64_MAX);
}

/*
 * Opens a gate for it, on terms that are often impossible, over whatever that gate had. The
 * kernel does the writing, since the gates may not be mapped.
 */
static void keep_grant_gated(struct test_state *state, const void *arg)
{
	struct usrcache_grant_token token = ((const struct usrcache_ioc_grant_gated *)arg)->out_token;
	struct dice dice = { token.secret[0] };
	struct usrcache_gate gate = {
		.key = dice_bits(&dice),
		.secret = token.secret[0],
		.offset = one_in(&dice, 8) ? dice_bits(&dice) : roll(&dice, PAGE / 4),
		.len = one_in(&dice, 8) ? dice_bits(&dice) : roll(&dice, 3 * PAGE),
		.rights = one_in(&dice, 2) ? UINT32_MAX : dice_bits(&dice),
		.copies = dice_bits(&dice),
	};
	size_t index = token.secret[0] % ARRAY_SIZE(state->tokens);
	int ends[2];

	must(!token.secret[1]);
	token.secret[1] = gate.key;
	state->tokens[index] = token;
	remember(&state->grants, index);
	if (pipe2(ends, O_CLOEXEC))
		return;
	if (write(ends[1], &gate, sizeof(gate)) > 0)
		must(read(ends[0], STATE_GATES + gate.key % USRCACHE_GATES * sizeof(gate),
			  sizeof(gate)) > 0 || errno == EFAULT);
	close(ends[0]);
	close(ends[1]);
}

static void compose_share(struct test_state *state, struct dice *dice, void *arg)
{
	struct usrcache_ioc_share *share = arg;

	share->rights = USRCACHE_GRANT_READ | (state->read_only || one_in(dice, 4) ? 0 : USRCACHE_GRANT_WRITE);
	share->addr = (uintptr_t)state->memory;
	share->len = one_in(dice, 4) ? USRCACHE_SHARE_TO_END : state->len;
}

static void keep_share(struct test_state *state, const void *arg)
{
	const struct usrcache_ioc_share *share = arg;

	must((int64_t)share->out_id > 0);
	remember(&state->shares, share->out_id);
}

static void stage_share(struct test_state *state, struct dice *dice)
{
	op_run(op_of(USRCACHE_IOC_SHARE), state, dice);
}

static void compose_unshare(struct test_state *state, struct dice *dice, void *arg)
{
	((struct usrcache_ioc_unshare *)arg)->id = recall(&state->shares, dice);
}

static void compose_attach(struct test_state *state, struct dice *dice, void *arg)
{
	struct range range = state_range(state, dice);
	struct usrcache_ioc_attach *attach = arg;

	attach->flags = state->read_only || one_in(dice, 4) ? 0 : USRCACHE_ATTACH_WRITE;
	attach->id = recall(&state->shares, dice);
	attach->offset = range.addr - state->memory;
	attach->len = one_in(dice, 8) ? 0 : range.len;
}

/* Has the kernel touch it, then moves its first pages among the memory that is being changed. */
static void keep_attach(struct test_state *state, const void *arg)
{
	const struct usrcache_ioc_attach *attach = arg;
	char *view = (char *)(uintptr_t)attach->out_addr, *to = state->memory + attach->id % 8 * PAGE;
	size_t len = min_size(attach->len, 3 * PAGE);

	if (!len)
		return;
	must(pwrite(state->shmem, view, 1, 0) == 1 || errno == EFAULT);
	if (attach->len > len)
		must(!munmap(view + len, attach->len - len));
	if (mremap(view, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
		must(!munmap(view, len));
	remember(&state->attachments, (uintptr_t)to);
}

static void compose_detach(struct test_state *state, struct dice *dice, void *arg)
{
	struct usrcache_ioc_detach *detach = arg;

	/* No attachment has this tag, since it might go while another thread is still moving it. */
	if (one_in(dice, 8))
		detach->tag = 0x5eed;
	else
		detach->addr = one_in(dice, 2) ? recall(&state->attachments, dice) : (uintptr_t)STATE_VIEW;
}

/* Puts an attachment of all the memory, which is left untouched, at a place of its own. */
static void stage_view(struct test_state *state, struct dice *dice)
{
	struct usrcache_ioc_attach attach = { .size = sizeof(attach), .len = state->len };

	stage_share(state, dice);
	attach.id = recall(&state->shares, NULL);
	attach.flags = state->read_only ? 0 : USRCACHE_ATTACH_WRITE;
	if (!dev_call(state->fd, USRCACHE_IOC_ATTACH, &attach))
		mremap((void *)(uintptr_t)attach.out_addr, state->len, state->len,
		       MREMAP_MAYMOVE | MREMAP_FIXED, STATE_VIEW);
}

/* The same with the owner's pages in place, so that a fault need not wait for them. */
static void stage_resident_view(struct test_state *state, struct dice *dice)
{
	stage_view(state, dice);
	madvise(state->memory, state->len, state->read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
}

struct fault_arg {
	uint64_t offset, write;
};

static void compose_fault(struct test_state *state, struct dice *dice, void *arg)
{
	struct fault_arg *fault = arg;

	fault->offset = state_range(state, dice).addr - state->memory;
	fault->write = !state->read_only && !one_in(dice, 2);
}

/* The kernel touches that attachment, through calls that need no memory for anything else. */
static int call_fault(struct test_state *state, const void *arg)
{
	const struct fault_arg *fault = arg;
	char *addr = STATE_VIEW + fault->offset % state->len;

	if (fault->write)
		return syscall(SYS_getcpu, addr, NULL, NULL) ? -errno : 0;
	return syscall(SYS_rt_sigprocmask, -1, addr, NULL, sizeof(uint64_t)) && errno != EINVAL ? -errno : 0;
}

#define IOCTL(NAME, lower) \
	.name = #lower, .command = USRCACHE_IOC_##NAME, .size = sizeof(struct usrcache_ioc_##lower)

const struct op ops[] = {
	{
		.name = "open", .call = call_open, .size = sizeof(uint64_t),
		.any_mm = true,
	}, {
		.name = "mmap", .call = call_mmap, .size = sizeof(struct mmap_arg),
		.compose = compose_mmap,
		.errors = { EACCES, EOVERFLOW, EOPNOTSUPP },
	}, {
		.name = "read", .call = call_read, .size = sizeof(struct read_arg),
		.stage = stage_deaths, .compose = compose_read,
		.errors = { EAGAIN },
	}, {
		IOCTL(INFO, info),
		.any_mm = true,
	}, {
		IOCTL(TALLY, tally),
	}, {
		IOCTL(WATCH, watch),
		.compose = compose_watch, .keep = keep_watch,
		.errors = { EBADF, EACCES, EOPNOTSUPP, EFBIG, EDQUOT, ENOSPC, EMLINK },
	}, {
		IOCTL(UNWATCH, unwatch),
		.stage = stage_watch, .compose = compose_unwatch,
		.errors = { ENOENT },
	}, {
		IOCTL(GRANT, grant),
		.stage = stage_watch, .compose = compose_grant, .keep = keep_grant,
		.errors = { ESTALE, ERANGE, EACCES, EOPNOTSUPP, ENOSPC },
	}, {
		IOCTL(REVOKE, revoke),
		.stage = stage_grant, .compose = compose_revoke,
		.errors = { ESTALE },
	}, {
		IOCTL(COPY, copy),
		.stage = stage_grant, .compose = compose_copy,
		.errors = { ESTALE, ERANGE, EACCES },
	}, {
		IOCTL(MAP, map),
		.stage = stage_grant, .compose = compose_map, .keep = keep_map,
		.errors = { ESTALE, EACCES },
	}, {
		IOCTL(MAP_GATES, map_gates),
		.keep = keep_map_gates,
	}, {
		IOCTL(GRANT_GATED, grant_gated),
		.stage = stage_watch, .compose = compose_grant_gated, .keep = keep_grant_gated,
		.errors = { ESTALE, EEXIST, EOPNOTSUPP, ENOSPC },
	}, {
		IOCTL(SHARE, share),
		.compose = compose_share, .keep = keep_share,
		.errors = { EOPNOTSUPP, ENOSPC },
	}, {
		IOCTL(UNSHARE, unshare),
		.stage = stage_share, .compose = compose_unshare,
		.errors = { ESTALE },
	}, {
		IOCTL(ATTACH, attach),
		.stage = stage_share, .compose = compose_attach, .keep = keep_attach,
		/* mmap() gives EPERM for a fixed address below mmap_min_addr. */
		.errors = { ESTALE, EACCES, ERANGE, EPERM },
	}, {
		IOCTL(DETACH, detach),
		.stage = stage_view, .compose = compose_detach,
		.errors = { ENOENT },
	}, {
		.name = "fault", .call = call_fault, .size = sizeof(struct fault_arg),
		.stage = stage_resident_view, .compose = compose_fault, .any_mm = true,
	}, {
		.name = "slow_fault", .call = call_fault, .size = sizeof(struct fault_arg),
		.stage = stage_view, .compose = compose_fault, .any_mm = true, .restarts = true,
	},
};

const unsigned int nr_ops = ARRAY_SIZE(ops);
_Static_assert(ARRAY_SIZE(ops) <= MAX_OPS, "raise MAX_OPS");

void op_compose(const struct op *op, struct test_state *state, struct dice *dice, union op_arg *arg)
{
	must(op->size <= sizeof(*arg));
	*arg = (union op_arg) { .fields = {} };
	if (op->compose)
		op->compose(state, dice, arg);
	if (op->command)
		arg->size = op->size;
}

int op_call(const struct op *op, struct test_state *state, void *arg)
{
	return op->command ? dev_call(state->fd, op->command, arg) : op->call(state, arg);
}

int op_run(const struct op *op, struct test_state *state, struct dice *dice)
{
	union op_arg arg;
	int err;

	op_compose(op, state, dice, &arg);
	err = op_call(op, state, &arg);
	if (!err && op->keep)
		op->keep(state, &arg);
	return err;
}

/* Not EINTR, which no caller lives to see, nor EPERM, which no owner gets. */
bool op_may_give(const struct op *op, int err)
{
	for (size_t i = 0; i < ARRAY_SIZE(op->errors); i++)
		if (err == -op->errors[i])
			return true;
	return !err || err == -E2BIG || err == -EINVAL || err == -EFAULT || err == -ENOMEM;
}

const struct op *op_of(unsigned long command)
{
	for_each_op(op)
		if (op->command == command)
			return op;
	return NULL;
}
