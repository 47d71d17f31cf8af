// SPDX-License-Identifier: GPL-2.0-only
/* What libxpmem adds to shares: XPMEM's arguments, errors, permits and fixed addresses. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/personality.h>

#include "../../plugins/xpmem/xpmem.h"
#include "core/util.h"
#include "helpers/harness.h"
#include "helpers/util.h"

#define LEN (8 * PAGE)
#define OTHER_USER 4321

/* Gives the errno of a call that fails, or 0. */
#define ERROR_OF(call) (errno = 0, (intptr_t)(call) == -1 ? errno : 0)

static xpmem_segid_t make(void *addr, size_t size, uintptr_t mode)
{
	return xpmem_make(addr, size, XPMEM_PERMIT_MODE, (void *)mode);
}

static xpmem_apid_t get(xpmem_segid_t segid, int flags)
{
	return xpmem_get(segid, flags, XPMEM_PERMIT_MODE, NULL);
}

static char *attach(xpmem_apid_t apid, size_t offset, size_t size, void *at)
{
	return xpmem_attach((struct xpmem_addr) { apid, (off_t)offset }, size, at);
}

static bool is_mapped(void *addr)
{
	return !msync(addr, PAGE, MS_ASYNC);
}

static sigjmp_buf escape;

static void on_fault(int number)
{
	siglongjmp(escape, number);
}

/* The signal that it raises, or 0. */
static int signal_from_store(char *addr)
{
	int number = sigsetjmp(escape, 1);

	signal(SIGBUS, number ? SIG_DFL : on_fault);
	signal(SIGSEGV, number ? SIG_DFL : on_fault);
	if (!number)
		*(volatile char *)addr = 0;
	return number;
}

FIXTURE(xpmem) {
	char *owned;
	xpmem_segid_t segid;
	xpmem_apid_t apid;
};

FIXTURE_SETUP(xpmem)
{
	self->owned = map_anon(NULL, LEN);
	fill(self->owned, LEN, 1);
	self->segid = make(self->owned, LEN, 0600);
	ASSERT_LT(0, self->segid);
	self->apid = get(self->segid, XPMEM_RDWR);
	ASSERT_LT(0, self->apid);
}

FIXTURE_TEARDOWN(xpmem)
{
}

TEST_F(xpmem, whole_address_space_as_runtimes_share_it)
{
	xpmem_segid_t segid = make(NULL, XPMEM_MAXADDR_SIZE, 0666);

	EXPECT_EQ(0, in_child({
		xpmem_apid_t apid = xpmem_get(segid, XPMEM_RDWR, XPMEM_PERMIT_MODE, (void *)0666);
		char *seen = attach(apid, (uintptr_t)self->owned, LEN, NULL);

		must(seen != MAP_FAILED && !memcmp(seen, self->owned, LEN));
		memcpy(seen + PAGE, "peer", 5);
		must(!xpmem_detach(seen) && !xpmem_release(apid));
	}));
	EXPECT_STREQ("peer", self->owned + PAGE);
	EXPECT_EQ(0, xpmem_remove(segid));
}

TEST_F(xpmem, bad_arguments)
{
	EXPECT_EQ(EINVAL, ERROR_OF(make(self->owned + 1, PAGE, 0600)));
	EXPECT_EQ(EINVAL, ERROR_OF(make(self->owned, PAGE + 1, 0600)));
	EXPECT_EQ(EINVAL, ERROR_OF(make(self->owned, 0, 0600)));
	EXPECT_EQ(EINVAL, ERROR_OF(make(self->owned, -PAGE, 0600)));
	EXPECT_EQ(EINVAL, ERROR_OF(make(self->owned, PAGE, 01600)));
	EXPECT_EQ(EINVAL, ERROR_OF(xpmem_make(self->owned, PAGE, 0, (void *)0600)));

	EXPECT_EQ(EINVAL, ERROR_OF(get(self->segid, XPMEM_RDONLY | XPMEM_RDWR)));
	EXPECT_EQ(EINVAL, ERROR_OF(get(self->segid, 4)));
	EXPECT_EQ(EINVAL, ERROR_OF(xpmem_get(self->segid, XPMEM_RDWR, 0, NULL)));

	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 1, PAGE, NULL)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, -PAGE, PAGE, NULL)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 0, 0, NULL)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 0, SIZE_MAX, NULL)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, PAGE, LEN - PAGE + 1, NULL)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 0, PAGE, map_anon(NULL, LEN) + 1)));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 0, PAGE, (void *)(-2 * PAGE))));
}

TEST_F(xpmem, bad_ids)
{
	const int64_t ids[] = { 0, -1, INT64_MIN, 1, 12345, INT64_MAX, self->apid + 1, self->apid ^ 1LL << 40 };

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		int error = ids[i] <= 0 ? EINVAL : ENOENT;

		EXPECT_EQ(error, ERROR_OF(get(ids[i], XPMEM_RDWR)));
		EXPECT_EQ(error, ERROR_OF(xpmem_remove(ids[i])));
		EXPECT_EQ(error, ERROR_OF(attach(ids[i], 0, PAGE, NULL)));
		EXPECT_EQ(error, ERROR_OF(xpmem_release(ids[i])));
	}
}

TEST_F(xpmem, size_is_rounded_up)
{
	char *seen = attach(self->apid, PAGE, PAGE + 1, NULL);

	ASSERT_NE(MAP_FAILED, seen);
	EXPECT_EQ(0, memcmp(seen, self->owned + PAGE, 2 * PAGE));
}

TEST_F(xpmem, mode_and_flags_bind)
{
	char *seen = attach(get(self->segid, XPMEM_RDONLY), 0, LEN, NULL);

	ASSERT_NE(MAP_FAILED, seen);
	EXPECT_EQ(0, memcmp(seen, self->owned, LEN));
	EXPECT_EQ(SIGSEGV, signal_from_store(seen));
	EXPECT_EQ(0, signal_from_store(attach(get(self->segid, 0), 0, LEN, NULL)));

	EXPECT_EQ(0, ERROR_OF(get(make(self->owned, LEN, 0400), XPMEM_RDONLY)));
	EXPECT_EQ(EACCES, ERROR_OF(get(make(self->owned, LEN, 0466), XPMEM_RDWR)));
	EXPECT_EQ(EACCES, ERROR_OF(get(make(self->owned, LEN, 0200), XPMEM_RDWR)));
	EXPECT_EQ(EACCES, ERROR_OF(get(make(self->owned, LEN, 0), XPMEM_RDONLY)));
}

static int error_for_another_user(void *owned, uintptr_t mode)
{
	xpmem_segid_t segid = make(owned, LEN, mode);

	return WEXITSTATUS(in_child(_exit(setuid(OTHER_USER) ? EPERM : ERROR_OF(get(segid, XPMEM_RDONLY)))));
}

TEST_F(xpmem, other_users_need_the_mode_and_the_admin)
{
	if (geteuid())
		SKIP(return, "needs root");
	EXPECT_EQ(EACCES, error_for_another_user(self->owned, 0666));
	must(write_text(PARAMETERS "peer_any_user", "Y"));
	EXPECT_EQ(0, error_for_another_user(self->owned, 0666));
	EXPECT_EQ(0, error_for_another_user(self->owned, 0444));
	EXPECT_EQ(EACCES, error_for_another_user(self->owned, 0644));
	EXPECT_EQ(EACCES, error_for_another_user(self->owned, 0606));
	EXPECT_EQ(EACCES, error_for_another_user(self->owned, 0660));
	must(write_text(PARAMETERS "peer_any_user", "N"));
}

TEST_F(xpmem, remove_ends_attachments_but_not_permits)
{
	char *seen = attach(self->apid, 0, LEN, NULL);

	EXPECT_EQ(0, signal_from_store(seen));
	EXPECT_EQ(0, xpmem_remove(self->segid));
	EXPECT_EQ(SIGBUS, signal_from_store(seen));
	EXPECT_EQ(ENOENT, ERROR_OF(xpmem_remove(self->segid)));
	EXPECT_EQ(ENOENT, ERROR_OF(get(self->segid, XPMEM_RDWR)));
	EXPECT_EQ(ENOENT, ERROR_OF(attach(self->apid, 0, LEN, NULL)));
	EXPECT_EQ(0, xpmem_detach(seen));
	EXPECT_EQ(0, xpmem_release(self->apid));
}

TEST_F(xpmem, detach_takes_any_address)
{
	char *seen = attach(self->apid, 0, LEN, NULL);

	EXPECT_EQ(0, xpmem_detach(seen + PAGE + 1));
	EXPECT_FALSE(is_mapped(seen) || is_mapped(seen + LEN - PAGE));
	EXPECT_EQ(0, xpmem_detach(seen + 1));
	EXPECT_EQ(0, xpmem_detach(NULL));
	EXPECT_EQ(0, xpmem_detach(MAP_FAILED));
	EXPECT_EQ(EINVAL, ERROR_OF(xpmem_detach(self->owned + 1)));
	EXPECT_TRUE(is_mapped(self->owned));
}

TEST_F(xpmem, release_unmaps_its_own_attachments)
{
	char *kept = attach(get(self->segid, XPMEM_RDWR), 0, LEN, NULL);
	char *first = attach(self->apid, 0, LEN, NULL), *second = attach(self->apid, 0, LEN, NULL);

	EXPECT_TRUE(is_mapped(first) && is_mapped(second));
	EXPECT_EQ(0, xpmem_release(self->apid));
	EXPECT_FALSE(is_mapped(first) || is_mapped(second));
	EXPECT_EQ(0, signal_from_store(kept));

	/* This one takes the same record. */
	EXPECT_LT(0, get(self->segid, XPMEM_RDWR));
	EXPECT_EQ(ENOENT, ERROR_OF(attach(self->apid, 0, LEN, NULL)));
	EXPECT_EQ(ENOENT, ERROR_OF(xpmem_release(self->apid)));
}

TEST_F(xpmem, what_replaces_an_attachment_is_spared)
{
	char *whole = attach(self->apid, 0, LEN, NULL), *part = attach(self->apid, 0, LEN, NULL);

	must(!munmap(whole, LEN) && !munmap(part + PAGE, PAGE));
	map_anon(whole, LEN);
	map_anon(part + PAGE, PAGE);
	EXPECT_EQ(EINVAL, ERROR_OF(xpmem_detach(whole)));
	EXPECT_EQ(0, xpmem_release(self->apid));
	EXPECT_TRUE(is_mapped(whole) && is_mapped(part + PAGE));
	EXPECT_FALSE(is_mapped(part) || is_mapped(part + 2 * PAGE));
}

TEST_F(xpmem, fixed_address)
{
	char *at = map_anon(NULL, 2 * LEN);

	*at = 7;
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, PAGE, LEN, at)));
	EXPECT_EQ(7, *at);
	ASSERT_EQ(at, attach(self->apid, 0, LEN, at));
	EXPECT_EQ(0, memcmp(at, self->owned, LEN));

	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, 0, LEN, at + LEN - PAGE)));
	EXPECT_EQ(at + LEN, attach(self->apid, 0, LEN, at + LEN));
	EXPECT_EQ(EINVAL, ERROR_OF(attach(self->apid, PAGE, 2 * PAGE, self->owned)));
	EXPECT_EQ(0, xpmem_release(self->apid));
	EXPECT_FALSE(is_mapped(at) || is_mapped(at + LEN));
}

TEST_F(xpmem, fixed_address_where_the_kernel_would_choose)
{
	for (size_t shift = 0; shift <= PAGE; shift += PAGE) {
		char *at = attach(self->apid, 0, LEN, NULL);

		must(!xpmem_detach(at));
		/* Whatever lies below the hole must not be replaced. */
		if (shift && is_mapped(at - shift))
			continue;
		ASSERT_EQ(at - shift, attach(self->apid, 0, LEN, at - shift));
		EXPECT_EQ(0, memcmp(at - shift, self->owned, LEN));
		EXPECT_EQ(0, xpmem_detach(at));
		EXPECT_FALSE(is_mapped(at + LEN - PAGE));
	}
}

TEST_F(xpmem, child_starts_afresh)
{
	char *seen = attach(self->apid, 0, LEN, NULL);

	EXPECT_EQ(0, in_child({
		must(!is_mapped(seen));
		must(get(self->segid, XPMEM_RDWR) > 0);
		must(ERROR_OF(attach(self->apid, 0, LEN, NULL)) == ENOENT);
		must(ERROR_OF(xpmem_release(self->apid)) == ENOENT);
		must(ERROR_OF(xpmem_remove(self->segid)) == EACCES);
		must(!xpmem_remove(make(self->owned, LEN, 0600)));
	}));
	EXPECT_EQ(0, memcmp(seen, self->owned, LEN));
	EXPECT_EQ(0, xpmem_remove(self->segid));
}

static void close_descriptors(void)
{
	for (int fd = 3; fd < 256; fd++)
		close(fd);
}

TEST_F(xpmem, closed_descriptor_ends_only_segments)
{
	EXPECT_EQ(0, in_child({
		xpmem_segid_t own = make(self->owned, LEN, 0600);
		xpmem_apid_t apid = get(self->segid, XPMEM_RDWR);
		char *seen = attach(apid, 0, LEN, NULL);

		close_descriptors();
		must(attach(apid, 0, LEN, NULL) != MAP_FAILED && !memcmp(seen, self->owned, LEN));
		must(ERROR_OF(xpmem_remove(own)) == ENOENT);
		must(!xpmem_release(apid) && !is_mapped(seen));
	}));
}

TEST_F(xpmem, many_permits)
{
	static xpmem_apid_t apids[1000];

	for (size_t i = 0; i < ARRAY_SIZE(apids); i++)
		apids[i] = get(self->segid, XPMEM_RDWR);
	for (size_t i = 0; i < ARRAY_SIZE(apids); i++)
		ASSERT_EQ(0, xpmem_release(apids[i]));
}

static void *use_segments(void *owned)
{
	for (int i = 0; i < 100; i++) {
		xpmem_segid_t segid = make(owned, LEN, 0600);
		xpmem_apid_t apid = get(segid, XPMEM_RDWR);
		char *seen = attach(apid, 0, LEN, NULL);

		must(seen != MAP_FAILED && !memcmp(seen, owned, PAGE));
		must(!xpmem_release(apid) && !xpmem_remove(segid));
	}
	return NULL;
}

/* A child is forked while some other thread has the lock. */
TEST_F(xpmem, threads_and_forks)
{
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		must(!pthread_create(&threads[i], NULL, use_segments, self->owned));
	for (int i = 0; i < 10; i++)
		EXPECT_EQ(0, in_child(must(get(self->segid, XPMEM_RDWR) > 0)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

static void rerun_without_aslr(const char *test)
{
	must(personality(ADDR_NO_RANDOMIZE) != -1 && dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) >= 0);
	execl("/proc/self/exe", "xpmem_test", "-t", test, NULL);
	abort();
}

TEST(own_stack_attaches_without_aslr)
{
	volatile char byte = 1;
	size_t in_page = (uintptr_t)&byte % PAGE;
	char *view;

	if (!(personality(0xffffffff) & ADDR_NO_RANDOMIZE)) {
		EXPECT_EQ(0, in_child(rerun_without_aslr(_metadata->name)));
		return;
	}
	view = attach(get(make(NULL, XPMEM_MAXADDR_SIZE, 0600), XPMEM_RDWR), (uintptr_t)&byte - in_page, PAGE, NULL);
	ASSERT_NE(MAP_FAILED, view);
	view[in_page] = 2;
	EXPECT_EQ(2, byte);
	EXPECT_EQ(0, xpmem_detach(view));
	EXPECT_EQ(2, byte);
}

TEST_HARNESS_MAIN
