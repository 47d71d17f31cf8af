// SPDX-License-Identifier: GPL-2.0-only
/* What only the module's transport promises: notifications, a firm revoke, and limits. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "grant_fixture.h"
#include "helpers/memory.h"

#define READ(token, offset, len) usrcache_peer_read(self->peer, token, offset, self->local, len)

/* Before Linux 5.18 hugetlb has no MADV_DONTNEED. Returns false in that one case. */
static bool advise(const struct memory *m, size_t len, int advice)
{
	bool worked = !madvise(m->addr, len, advice);

	must(worked || (errno == EINVAL && advice == MADV_DONTNEED && m->flags & MAP_HUGETLB));
	return worked;
}

TEST_F(grant, replaced_pages_are_never_read)
{
	void (*const kinds[])(struct memory *m) = {
		anon_memory, memfd_memory, thp_memory, hugetlb_memory, shared_hugetlb_memory
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(kinds); i++) {
		struct memory m = {};

		kinds[i / 2](&m);
		if (m.missing)
			SKIP(return, "needs %s", m.missing);
		EXPORT(m.addr, m.len, READ_WRITE);
		EXPECT_EQ(0, READ(&self->token, 0, m.len));
		if (i % 2 || !advise(&m, m.page, m.flags & MAP_SHARED ? MADV_REMOVE : MADV_DONTNEED))
			map_anon(m.addr, m.page);
		EXPECT_EQ(-ESTALE, READ(&self->token, m.len - 1, 1));
		EXPECT_EQ(-ESTALE, usrcache_peer_write(self->peer, &self->token, 0, self->local, 1));
		EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));

		fill(m.addr, m.len, i);
		EXPORT(m.addr, m.len, READ_WRITE);
		EXPECT_EQ(0, READ(&self->token, 0, m.len));
		EXPECT_EQ(0, memcmp(self->local, m.addr, m.len));
	}
}

/* The owner never calls the library again, so it is the module's worker that must decide. */
TEST_F(grant, harmless_events_leave_tokens_valid)
{
	void (*const kinds[])(struct memory *m) = {
		anon_memory, memfd_memory, disk_memory, shared_hugetlb_memory
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct memory m = {};

		kinds[i](&m);
		if (m.missing)
			SKIP(return, "needs %s", m.missing);
		EXPORT(m.addr, m.len, USRCACHE_PEER_READ);
		must(!in_child(m.addr[0]++));
		fill(m.addr, m.len, i);
		advise(&m, span(&m), m.flags & MAP_SHARED ? MADV_DONTNEED : MADV_FREE);
		must(!mprotect(m.addr, span(&m), PROT_READ));
		EXPECT_EQ(0, in_child(_exit(READ(&self->token, 0, m.len))));
		EXPECT_EQ(0, memcmp(self->local, m.addr, m.len));
	}
}

/* Older kernels let a read pin take the page that the child has, which the write would leave. */
TEST_F(grant, pages_shared_with_a_child_become_the_owners)
{
	char *buffer = map_anon(NULL, LEN);
	pid_t child;

	fill(buffer, LEN, 1);
	child = fork();
	if (!child)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	EXPORT(buffer, LEN, USRCACHE_PEER_READ);
	fill(buffer, LEN, 2);
	EXPECT_EQ(0, READ(&self->token, 0, LEN));
	EXPECT_EQ(0, memcmp(self->local, buffer, LEN));
	must(!kill(child, SIGKILL) && wait_for(child) == SIGKILL);
}

TEST_F(grant, neighbours_do_not_matter)
{
	struct usrcache_token larger;

	EXPORT(self->owned, LEN, READ_WRITE);
	larger = self->token;
	EXPORT(self->owned + PAGE + 1, PAGE, READ_WRITE);
	must(!munmap(self->owned, PAGE) && !munmap(self->owned + 3 * PAGE, PAGE));
	EXPECT_EQ(-ESTALE, READ(&larger, PAGE, 1));
	EXPECT_EQ(0, READ(&self->token, 0, PAGE));
	EXPECT_EQ(0, memcmp(self->local, self->owned + PAGE + 1, PAGE));
}

TEST_F(grant, cached_range_is_not_pinned_again)
{
	/* The peer's is the only open of the device, and took the lowest descriptor. */
	int fd = self->lowest_fd;

	for (int i = 0; i < 3; i++) {
		EXPORT(self->owned + i, LEN - i, i ? USRCACHE_PEER_READ : READ_WRITE);
		EXPECT_EQ(0, READ(&self->token, 0, 10));
		EXPECT_EQ(1, dev_info(fd, "grants"));
		EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));
		EXPECT_EQ(1, dev_info(fd, "watches"));
		EXPECT_EQ(LEN, dev_info(fd, "pinned_bytes"));
	}
	EXPECT_EQ(0, dev_info(fd, "grants"));
	EXPECT_EQ(30, dev_info(fd, "peer_read_bytes"));
}

TEST_F(grant, read_only_huge_page)
{
	struct memory m = {};

	hugetlb_memory(&m);
	if (m.missing)
		SKIP(return, "needs %s", m.missing);
	fill(m.addr, m.len, 4);
	must(!mprotect(m.addr, m.page, PROT_READ));
	EXPORT(m.addr, m.len, USRCACHE_PEER_READ);
	EXPECT_EQ(0, READ(&self->token, 0, m.len));
	EXPECT_EQ(0, memcmp(self->local, m.addr, m.len));
	EXPECT_EQ(-EACCES, usrcache_peer_export(self->peer, m.addr, m.len, READ_WRITE, &self->token));
}

TEST_F(grant, what_cannot_be_pinned_is_not_exported)
{
	char *large = map_anon(NULL, 8 * LEN);

	limit_memlock(2 * LEN);
	for (int i = 0; i < 8; i++) {
		EXPORT(large + i * LEN, LEN, READ_WRITE);
		if (i < 6)
			EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));
	}
	EXPECT_EQ(-ENOMEM, usrcache_peer_export(self->peer, large, 1, READ_WRITE, &self->token));
	EXPECT_NE(NULL, strstr(usrcache_last_error(), "ulimit -l"));
	EXPECT_EQ(0, READ(&self->token, 0, LEN));
}

TEST_F(grant, nothing_is_written_after_revoke)
{
	const size_t len = 1 << 20;
	char *target = map_anon(NULL, len), *ones = memset(map_anon(NULL, len), 1, len);

	for (int round = 0; round < 10; round++) {
		pid_t writer;

		EXPORT(target, len, USRCACHE_PEER_WRITE);
		writer = fork();
		if (!writer) {
			while (!usrcache_peer_write(self->peer, &self->token, 0, ones, len))
				;
			_exit(0);
		}
		while (!*(volatile char *)(target + len / 2))
			sched_yield();
		/* A stopped peer cannot hold us up either. */
		must(!kill(writer, round % 2 ? SIGSTOP : SIGCONT));
		EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));
		for (size_t at = 0; at < len; at += PAGE)
			target[at] = 0;
		must(!kill(writer, SIGCONT) && !wait_for(writer));
		for (size_t at = 0; at < len; at += PAGE)
			ASSERT_EQ(0, target[at]);
	}
}

typedef FIXTURE_DATA(grant) grant_fixture;

static void *write_from_local(void *arg)
{
	const grant_fixture *self = arg;

	return (void *)(long)usrcache_peer_write(self->peer, &self->token, 0, self->local, LEN);
}

TEST_F(grant, peer_stuck_in_a_fault_holds_nobody_up)
{
	int uffd = syscall(SYS_userfaultfd, 0);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range.len = LEN, .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffd_msg fault;
	pthread_t thread;
	void *result;

	if (uffd < 0)
		SKIP(return, "needs root");
	self->local = map_anon(NULL, LEN);
	range.range.start = (uintptr_t)self->local;
	must(!dev_call(uffd, UFFDIO_API, &api) && !dev_call(uffd, UFFDIO_REGISTER, &range));
	EXPORT(self->owned, LEN, READ_WRITE);
	must(!pthread_create(&thread, NULL, write_from_local, self));
	must(read(uffd, &fault, sizeof(fault)) == sizeof(fault));

	EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));
	close(uffd);
	pthread_join(thread, &result);
	EXPECT_EQ(-ESTALE, (long)result);
	EXPECT_NE(0, self->owned[0]);
}

/* Only after the owner has dropped a page does it say so, and revoke later still. */
TEST_F(grant, racing_reader_never_sees_dropped_bytes)
{
	struct {
		struct usrcache_token tokens[200];
		size_t exported, dropped;
	} *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			 -1, 0);
	pid_t reader = fork();

	while (!reader) {
		size_t dropped = __atomic_load_n(&shared->dropped, __ATOMIC_ACQUIRE);

		if (dropped && READ(&shared->tokens[dropped - 1], 0, LEN) != -ESTALE)
			_exit(1);
		if (dropped == ARRAY_SIZE(shared->tokens))
			_exit(0);
		if (dropped < __atomic_load_n(&shared->exported, __ATOMIC_ACQUIRE))
			READ(&shared->tokens[dropped], 0, LEN);
	}
	for (size_t i = 0; i < ARRAY_SIZE(shared->tokens); i++) {
		must(!usrcache_peer_export(self->peer, self->owned, LEN, READ_WRITE, &shared->tokens[i]));
		__atomic_store_n(&shared->exported, i + 1, __ATOMIC_RELEASE);
		must(!madvise(self->owned, LEN, MADV_FREE) && !madvise(self->owned, PAGE, MADV_DONTNEED));
		__atomic_store_n(&shared->dropped, i + 1, __ATOMIC_RELEASE);
		usleep(500);
		must(!usrcache_peer_revoke(self->peer, &shared->tokens[i]));
	}
	EXPECT_EQ(0, wait_for(reader));
}

TEST_F(grant, module_checks_the_watch)
{
	struct usrcache_ioc_grant good = {
		.size = sizeof(good), .rights = USRCACHE_GRANT_READ,
		.addr = (uintptr_t)self->owned + PAGE, .len = PAGE,
	}, bad[6];
	static const int errors[] = { -EACCES, -ERANGE, -ERANGE, -ERANGE, -ESTALE, -EINVAL };
	int fd = dev_open();
	uint64_t id;

	must(!dev_watch(fd, self->owned + PAGE, PAGE, 0, &id));
	good.id = id;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].rights = USRCACHE_GRANT_WRITE;
	bad[1].addr--;
	bad[2].len++;
	bad[3].len = UINT64_MAX;
	bad[4].id++;
	bad[5].rights = USRCACHE_GRANT_MAP;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(errors[i], dev_call(fd, USRCACHE_IOC_GRANT, &bad[i]));
	EXPECT_EQ(0, dev_call(fd, USRCACHE_IOC_GRANT, &good));
	EXPECT_EQ(0, dev_unwatch(fd, id));
	EXPECT_EQ(0, dev_info(fd, "grants"));
}

static int read_as_nobody(struct usrcache_peer *peer, const struct usrcache_token *token)
{
	char byte;

	return -WEXITSTATUS(in_child(must(!setresuid(65534, 65534, 65534));
				     _exit(-usrcache_peer_read(peer, token, 0, &byte, 1))));
}

/* Nothing is asserted, so each parameter is sure to be put back. */
TEST_F(grant, admin_has_the_last_word)
{
	const unsigned int anyone = USRCACHE_PEER_READ | USRCACHE_PEER_ANY_USER;
	struct usrcache_peer_attr attr = { .size = sizeof(attr), .transport = USRCACHE_TRANSPORT_KERNEL };
	struct usrcache_token *token = &self->token, unused;
	struct usrcache_peer *other;
	char was[24];

	if (geteuid() || read_field(PARAMETERS "peer_any_user", "N"))
		SKIP(return, "needs root, and peer_any_user as it comes");
	EXPECT_EQ(-EOPNOTSUPP, usrcache_peer_export(self->peer, self->owned, 1, anyone, token));
	write_text(PARAMETERS "peer_any_user", "Y");
	EXPECT_EQ(0, usrcache_peer_export(self->peer, self->owned, 1, anyone, token));
	EXPECT_EQ(0, read_as_nobody(self->peer, token));
	write_text(PARAMETERS "peer_any_user", "N");
	EXPECT_EQ(-EOPNOTSUPP, read_as_nobody(self->peer, token));

	write_text(PARAMETERS "peer_access", "N");
	EXPECT_EQ(-EOPNOTSUPP, READ(token, 0, 1));
	EXPECT_EQ(-EOPNOTSUPP, usrcache_peer_export(self->peer, self->owned, 1, READ_WRITE, &unused));
	EXPECT_EQ(-ENODEV, usrcache_peer_create(&attr, &other));
	write_text(PARAMETERS "peer_access", "Y");

	/* The cap is the address space's, so a second open gains nothing. */
	snprintf(was, sizeof(was), "%ld", read_number(PARAMETERS "max_grants"));
	write_text(PARAMETERS "max_grants", "1");
	EXPECT_EQ(0, usrcache_peer_create(&attr, &other));
	EXPECT_EQ(-ENOMEM, usrcache_peer_export(other, self->owned, 1, READ_WRITE, &unused));
	EXPECT_EQ(0, usrcache_peer_revoke(self->peer, token));
	EXPECT_EQ(0, usrcache_peer_export(other, self->owned, 1, READ_WRITE, &unused));
	write_text(PARAMETERS "max_grants", was);
}

static int export_and_revoke(struct usrcache_peer *peer, char *buffer, unsigned int rights)
{
	struct usrcache_token token;

	return usrcache_peer_export(peer, buffer, LEN, rights, &token) ?:
	       usrcache_peer_revoke(peer, &token);
}

TEST_F(grant, a_cached_pin_does_not_outlive_the_protection)
{
	/* The first goes through a gate, and the second does not. */
	const unsigned int rights[] = { READ_WRITE, READ_WRITE | USRCACHE_PEER_MAP };
	char *last = self->owned + LEN - PAGE;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		EXPECT_EQ(0, export_and_revoke(self->peer, self->owned, rights[i]));
		must(!mprotect(last, PAGE, PROT_READ));
		EXPECT_EQ(-EACCES, export_and_revoke(self->peer, self->owned, rights[i]));
		EXPECT_EQ(0, export_and_revoke(self->peer, self->owned, USRCACHE_PEER_READ));
		EXPECT_EQ(-EACCES, export_and_revoke(self->peer, self->owned, rights[i]));

		must(!mprotect(last, PAGE, PROT_NONE));
		EXPECT_EQ(-EACCES, export_and_revoke(self->peer, self->owned, USRCACHE_PEER_READ));
		must(!mprotect(last, PAGE, PROT_READ | PROT_WRITE));
		EXPECT_EQ(0, export_and_revoke(self->peer, self->owned, rights[i]));
	}
}

TEST_HARNESS_MAIN
