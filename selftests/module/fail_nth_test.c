// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes a request that succeeds, and fails each allocation and user copy in it
 * in turn. Every attempt has a new process, since some allocations are made
 * only once for an address space.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "core/util.h"
#include "helpers/harness.h"
#include "device_ops.h"

#define DEBUGFS "/sys/kernel/debug/"
#define FAIL_NTH "/proc/thread-self/fail-nth"

/* More than two of the module's batches, so that a failure has earlier pins to undo. */
static size_t scene_pages = 260;

/* By default the kernel spares every allocation that may sleep, and logs each failure. */
static const struct {
	const char *path, *value;
} knobs[] = {
	{ DEBUGFS "failslab/ignore-gfp-wait", "N" },
	{ DEBUGFS "failslab/verbose", "0" },
	{ DEBUGFS "fail_page_alloc/ignore-gfp-wait", "N" },
	{ DEBUGFS "fail_page_alloc/ignore-gfp-highmem", "N" },
	{ DEBUGFS "fail_page_alloc/min-order", "0" },
	{ DEBUGFS "fail_page_alloc/verbose", "0" },
	{ DEBUGFS "fail_usercopy/verbose", "0" },
};

/* An attempt's exit status. Anything that it finds wrong aborts it. */
enum outcome {
	REFUSED = 10,	/* the fault came back as an error */
	ABSORBED,	/* the kernel found another way */
	NOT_REACHED,	/* the request has no nth step */
};

/* Makes the request with its nth step failing. False if it has fewer. */
typedef bool (*injector)(const struct op *op, struct test_state *state, union op_arg *arg,
			 unsigned int nth, int *err);

static bool inject_in_kernel(const struct op *op, struct test_state *state, union op_arg *arg,
			     unsigned int nth, int *err)
{
	int fd = open(FAIL_NTH, O_RDWR | O_CLOEXEC);
	char text[16];
	int len = snprintf(text, sizeof(text), "%u", nth);
	bool reached;

	must(pwrite(fd, text, len, 0) == len);
	*err = op_call(op, state, arg);
	/* If the count has not run out, these very calls may be the ones to fail. */
	reached = pread(fd, text, sizeof(text), 0) > 0 && text[0] == '0';
	must(pwrite(fd, "0", 1, 0) == 1 || pwrite(fd, "0", 1, 0) == 1);
	close(fd);
	return reached;
}

/* For any kernel: the argument ends in an unreadable page, and last of all is read-only. */
static bool inject_bad_page(const struct op *op, struct test_state *state, union op_arg *arg,
			    unsigned int nth, int *err)
{
	size_t readable = (nth - 1) * sizeof(uint32_t);
	char *pages = map_anon(NULL, 2 * PAGE), *at = pages + PAGE - readable;

	memcpy(at, arg, op->size);
	must(!mprotect(pages + PAGE, PAGE, PROT_NONE));
	if (readable == op->size)
		must(!mprotect(pages, PAGE, PROT_READ));
	*err = op_call(op, state, at);
	must(readable >= op->size || *err == -EFAULT);
	return readable <= op->size;
}

static void set_scene(struct test_state *state, enum backing kind, bool read_only)
{
	bool huge = kind == BACKING_THP || kind == BACKING_HUGETLB || kind == BACKING_HUGETLB_SHARED;

	state_open(state, huge ? HUGE_PAGE : scene_pages * PAGE);
	state->read_only = read_only;
	must(state_map(state, state_range(state, NULL), kind));
	/* Each missing page is a few more steps, so leave only the first and the last. */
	for (size_t offset = PAGE; !huge && offset < state->len - PAGE; offset += PAGE) {
		if (kind == BACKING_FILE)
			must(!READ_ONCE(state->memory[offset]));
		else
			state->memory[offset] = 0;
	}
}

static enum outcome attempt(const struct op *op, struct test_state *state, injector inject,
			    unsigned int nth)
{
	int keeper = dev_open(), err;
	long watches, grants, shares, pinned;
	union op_arg arg;
	bool reached;

	if (op->stage)
		op->stage(state, NULL);
	op_compose(op, state, NULL, &arg);
	watches = dev_info(state->fd, "watches");
	grants = dev_info(state->fd, "grants");
	shares = dev_info(state->fd, "shares");
	pinned = dev_info(state->fd, "pinned_bytes");

	reached = inject(op, state, &arg, nth, &err);
	if (err) {
		errno = -err;
		must(reached && (err == -ENOMEM || err == -EFAULT));
		must(dev_info(state->fd, "watches") == watches);
		must(dev_info(state->fd, "grants") == grants);
		must(dev_info(state->fd, "shares") == shares);
		must(dev_info(state->fd, "pinned_bytes") <= pinned);
		must(!op_run(op, state, NULL));
	}

	/* The second open keeps the account, and whatever leaked into it, in being. */
	close(state->fd);
	must(nothing_is_charged());
	close(keeper);
	return !reached ? NOT_REACHED : err ? REFUSED : ABSORBED;
}

/* The kernel's own count, which is exact only after root has had it folded. */
static long pinned_pages(void)
{
	write_text("/proc/sys/vm/stat_refresh", "1");
	return read_field("/proc/vmstat", "nr_foll_pin_acquired") -
	       read_field("/proc/vmstat", "nr_foll_pin_released");
}

static void sweep(struct __test_metadata *_metadata, const struct op *op, injector inject,
		  enum backing kind, bool read_only)
{
	long pages = pinned_pages(), bytes = read_number(SYSFS "pinned_bytes");
	unsigned int nth = 0, refused = 0;
	struct test_state state;
	int status;

	do {
		nth++;
		status = in_child(set_scene(&state, kind, read_only);
				  _exit(attempt(op, &state, inject, nth)));
		ASSERT_TRUE(WIFEXITED(status))
			TH_LOG("%s, failing step %u", op->name, nth);
		refused += WEXITSTATUS(status) == REFUSED;
	} while (WEXITSTATUS(status) != NOT_REACHED);

	printf("# %s: %u faults, %u of them refused\n", op->name, nth - 1, refused);
	EXPECT_GT(op->restarts ? nth - 1 : refused, 0);
	EXPECT_TRUE(eventually(read_number(SYSFS "pinned_bytes") <= bytes));
	if (!geteuid())
		EXPECT_TRUE(eventually(pinned_pages() <= pages));
}

FIXTURE(fail_nth) {
	char saved[ARRAY_SIZE(knobs)][16];
};

FIXTURE_VARIANT(fail_nth) {
	enum backing kind;
	bool read_only;
};

FIXTURE_VARIANT_ADD(fail_nth, anon) { BACKING_ANON, false };
FIXTURE_VARIANT_ADD(fail_nth, thp) { BACKING_THP, false };
FIXTURE_VARIANT_ADD(fail_nth, shmem) { BACKING_SHMEM, false };
FIXTURE_VARIANT_ADD(fail_nth, file) { BACKING_FILE, true };
FIXTURE_VARIANT_ADD(fail_nth, private_shmem) { BACKING_SHMEM_PRIVATE, true };
FIXTURE_VARIANT_ADD(fail_nth, hugetlb) { BACKING_HUGETLB_SHARED, false };

FIXTURE_SETUP(fail_nth)
{
	if (access(FAIL_NTH, F_OK))
		SKIP(return, "this kernel has no fault injection");
	if (access(knobs[0].path, W_OK))
		SKIP(return, "fault injection needs root");
	if (variant->kind == BACKING_HUGETLB_SHARED &&
	    read_field("/proc/meminfo", "HugePages_Free:") < 2)
		SKIP(return, "no huge pages are free");

	for (size_t i = 0; i < ARRAY_SIZE(knobs); i++) {
		int fd = open(knobs[i].path, O_RDONLY | O_CLOEXEC);

		must(read(fd, self->saved[i], sizeof(self->saved[i]) - 1) > 0);
		close(fd);
		must(write_text(knobs[i].path, knobs[i].value));
	}
}

FIXTURE_TEARDOWN_PARENT(fail_nth)
{
	for (size_t i = 0; i < ARRAY_SIZE(knobs) && self->saved[i][0]; i++)
		must(write_text(knobs[i].path, self->saved[i]));
}

TEST_F(fail_nth, every_operation)
{
	for_each_op(op) {
		/* What anyone may ask with no preparation has nothing to do with the memory. */
		if (!op->any_mm || op->stage || variant->kind == BACKING_ANON)
			sweep(_metadata, op, inject_in_kernel, variant->kind, variant->read_only);
	}
}

/* The module keeps a large watch in blocks of 2 MiB, so a failure may have earlier blocks to undo. */
TEST_F(fail_nth, a_watch_of_several_blocks)
{
	scene_pages = (5UL << 20) / PAGE;
	sweep(_metadata, op_of(USRCACHE_IOC_WATCH), inject_in_kernel, variant->kind, variant->read_only);
}

TEST(every_ioctl_with_a_bad_page)
{
	for_each_op(op)
		if (op->command)
			sweep(_metadata, op, inject_bad_page, BACKING_ANON, false);
}

TEST_HARNESS_MAIN
