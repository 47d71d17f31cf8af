// SPDX-License-Identifier: GPL-2.0-only
/* Gates: what the module lets through one, and the library's exports that use them. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "core/util.h"
#include "grant_fixture.h"

#define KEY (0x5eedULL * USRCACHE_GATES + 3)

FIXTURE(gate) {
	int fd;
	char *owned, *local;
	uint64_t id;
	struct usrcache_gate *gates, *gate;
	struct usrcache_grant_token token;
};

static int grant_gated(int fd, uint64_t id, struct usrcache_grant_token *token)
{
	struct usrcache_ioc_grant_gated arg = { .size = sizeof(arg), .id = id, .tag = 7 };
	int err = dev_call(fd, USRCACHE_IOC_GRANT_GATED, &arg);

	*token = arg.out_token;
	return err;
}

/* One gate is open for reading and writing, on all but the first and last 100 bytes. */
FIXTURE_SETUP(gate)
{
	struct usrcache_ioc_map_gates map = { .size = sizeof(map) };

	self->fd = dev_open();
	self->owned = map_anon(NULL, LEN);
	self->local = map_anon(NULL, LEN);
	fill(self->owned, LEN, 1);
	ASSERT_EQ(0, dev_watch(self->fd, self->owned, LEN, USRCACHE_WATCH_WRITE, &self->id));
	ASSERT_EQ(0, grant_gated(self->fd, self->id, &self->token));
	ASSERT_EQ(0, dev_call(self->fd, USRCACHE_IOC_MAP_GATES, &map));
	self->gates = (struct usrcache_gate *)(uintptr_t)map.out_addr;
	self->gate = &self->gates[KEY % USRCACHE_GATES];
	*self->gate = (struct usrcache_gate) {
		.key = KEY, .secret = self->token.secret[0], .offset = 100, .len = LEN - 200,
		.rights = USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE,
	};
	self->token.secret[1] = KEY;
}

FIXTURE_TEARDOWN(gate)
{
}

static int copy(int fd, const struct usrcache_grant_token *token, uint32_t flags, uint64_t offset,
		void *buffer, uint64_t len)
{
	struct usrcache_ioc_copy arg = { sizeof(arg), flags, *token, offset, (uintptr_t)buffer, len };

	return dev_call(fd, USRCACHE_IOC_COPY, &arg);
}

#define COPY(flags, offset, len) copy(self->fd, &self->token, flags, offset, self->local, len)

TEST_F(gate, opens_what_it_says_until_it_is_closed)
{
	struct usrcache_ioc_map map = { .size = sizeof(map), .token = self->token };

	EXPECT_EQ(0, COPY(0, 0, LEN - 200));
	EXPECT_EQ(0, memcmp(self->local, self->owned + 100, LEN - 200));
	EXPECT_EQ(-ERANGE, COPY(0, 1, LEN - 200));
	EXPECT_EQ(0, self->gate->copies);

	self->gate->rights = ~USRCACHE_GRANT_WRITE;
	EXPECT_EQ(-EACCES, COPY(USRCACHE_COPY_WRITE, 0, 1));
	EXPECT_EQ(-EACCES, dev_call(self->fd, USRCACHE_IOC_MAP, &map));
	if (!geteuid())
		EXPECT_EQ(0, in_child(must(!seteuid(65534));
				      _exit(copy(dev_open(), &self->token, 0, 0, self->local, 1) != -EACCES)));

	self->gate->key = 0;
	EXPECT_EQ(-ESTALE, COPY(0, 0, 1));
	EXPECT_EQ(-ESTALE, COPY(0, 0, 0));
	/* Gate 0 has this key, and here all else that it would need. */
	self->gates[0] = *self->gate;
	self->token.secret[1] = 0;
	EXPECT_EQ(-ESTALE, COPY(0, 0, 1));
}

TEST_F(gate, cannot_reach_beyond_its_watch)
{
	const uint64_t bad[][2] = {
		{ 0, LEN + 1 }, { LEN, 1 }, { LEN + 1, 0 }, { UINT64_MAX, 2 }, { 2, UINT64_MAX },
		{ 1ULL << 32, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		self->gate->offset = bad[i][0];
		self->gate->len = bad[i][1];
		EXPECT_EQ(-ESTALE, COPY(0, 0, 0));
		EXPECT_EQ(-ESTALE, COPY(USRCACHE_COPY_WRITE, 0, 1));
	}
}

TEST_F(gate, serves_one_grant_with_that_grants_rights)
{
	struct usrcache_grant_token other;
	uint64_t id;

	must(!dev_watch(self->fd, self->owned, LEN, 0, &id) && !grant_gated(self->fd, id, &other));
	other.secret[1] = KEY;
	EXPECT_EQ(-ESTALE, copy(self->fd, &other, 0, 0, self->local, 1));
	self->gate->secret = other.secret[0];
	EXPECT_EQ(0, copy(self->fd, &other, 0, 0, self->local, 1));
	EXPECT_EQ(-EACCES, copy(self->fd, &other, USRCACHE_COPY_WRITE, 0, self->local, 1));
	EXPECT_EQ(-ESTALE, COPY(0, 0, 1));
}

TEST_F(gate, a_watch_has_one_gated_grant_and_its_end_closes_the_gates)
{
	struct usrcache_ioc_revoke revoke = { .size = sizeof(revoke), .token = self->token };
	struct usrcache_grant_token unused;

	EXPECT_EQ(-EEXIST, grant_gated(self->fd, self->id, &unused));
	EXPECT_EQ(-ESTALE, grant_gated(self->fd, self->id + 1, &unused));
	EXPECT_EQ(1, dev_info(self->fd, "grants"));
	EXPECT_GE(read_number(SYSFS "grants"), 1);

	EXPECT_EQ(-ESTALE, dev_call(self->fd, USRCACHE_IOC_REVOKE, &revoke));
	revoke.token.secret[1] = 0;
	EXPECT_EQ(0, dev_call(self->fd, USRCACHE_IOC_REVOKE, &revoke));
	EXPECT_EQ(0, self->gate->key);
	EXPECT_EQ(0, dev_info(self->fd, "grants"));

	/* The new grant takes the old one's number, which must not bring the old token back. */
	EXPECT_EQ(0, grant_gated(self->fd, self->id, &unused));
	self->gate->key = KEY;
	EXPECT_EQ(-ESTALE, COPY(0, 0, 1));
}

TEST_F(gate, the_mapping_keeps_no_pins_and_stays_out_of_a_child)
{
	int peer = dev_open();

	EXPECT_EQ(0, in_child(_exit(!msync(self->gates, PAGE, MS_ASYNC))));
	EXPECT_EQ(-EOPNOTSUPP, dev_watch(peer, self->gates, PAGE, 0, NULL));
	close(self->fd);
	EXPECT_EQ(0, self->gate->key);
	self->gate->key = KEY;
	EXPECT_EQ(-ESTALE, copy(peer, &self->token, 0, 0, self->local, 1));
}

/* Nothing is asserted, so the parameter is sure to be put back. */
TEST_F(gate, a_small_max_grants_turns_gates_off)
{
	const volatile struct usrcache_page *page = dev_map(self->fd);
	struct usrcache_grant_token unused;
	char was[24];
	uint64_t id;

	if (geteuid())
		SKIP(return, "needs root");
	must(!dev_watch(self->fd, self->owned, LEN, 0, &id));
	snprintf(was, sizeof(was), "%ld", read_number(PARAMETERS "max_grants"));
	write_text(PARAMETERS "max_grants", "4095");
	EXPECT_EQ(0, page->gates_allowed);
	EXPECT_EQ(-ENOSPC, grant_gated(self->fd, id, &unused));
	write_text(PARAMETERS "max_grants", was);
	EXPECT_NE(0, page->gates_allowed);
	EXPECT_EQ(0, grant_gated(self->fd, id, &unused));
}

/* Only a page fault can tell whether such a page is still the same, and read() will take it. */
TEST_F(gate, the_worker_takes_faults_only_while_a_gate_is_open)
{
	int file = memfd_create("gate", 0);
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;
	char *page;

	must(!ftruncate(file, (off_t)PAGE));
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	must(!dev_watch(self->fd, page, PAGE, 0, &self->id) &&
	     !grant_gated(self->fd, self->id, &self->token));
	must(!madvise(page, PAGE, MADV_DONTNEED));
	usleep(200000);
	must(pread(pagemap, &entry, 8, (off_t)((uintptr_t)page / PAGE * 8)) == 8);
	/* The top bit says that the page is present. */
	EXPECT_EQ(0, entry >> 63);

	self->gate->key = 0;
	self->gate->secret = self->token.secret[0];
	self->gate->len = 1;
	self->gate->key = KEY + USRCACHE_GATES;
	self->token.secret[1] = self->gate->key;
	EXPECT_EQ(0, COPY(0, 0, 1));
}

#define READ(token, len) usrcache_peer_read(self->peer, token, 0, self->local, len)

static void forbid_ioctl(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };

	must(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	     !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static void export_many_times(struct usrcache_peer *peer, char *buffer)
{
	static struct usrcache_token tokens[200];

	for (size_t i = 0; i < ARRAY_SIZE(tokens); i++) {
		must(!usrcache_peer_export(peer, buffer + i, LEN - i, READ_WRITE, &tokens[i]));
		must(!usrcache_peer_revoke(peer, &tokens[i]));
		for (size_t earlier = 0; earlier < i; earlier++)
			must(memcmp(&tokens[earlier], &tokens[i], sizeof(*tokens)));
		if (!i)
			forbid_ioctl();
	}
}

TEST_F(grant, cached_pages_get_new_tokens_with_no_ioctl)
{
	EXPECT_EQ(0, in_child(export_many_times(self->peer, self->owned)));
}

TEST_F(grant, more_exports_than_gates)
{
	struct usrcache_token tokens[2 * USRCACHE_GATES + 1];

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(tokens); i++)
			ASSERT_EQ(0, usrcache_peer_export(self->peer, self->owned + 8 * i, 8, READ_WRITE,
							  &tokens[i]));
		EXPECT_EQ(ARRAY_SIZE(tokens), dev_info(self->lowest_fd, "grants"));
		for (size_t i = 0; i < ARRAY_SIZE(tokens); i++) {
			EXPECT_EQ(0, READ(&tokens[i], 8));
			EXPECT_EQ(0, memcmp(self->local, self->owned + 8 * i, 8));
			EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &tokens[i]));
			EXPECT_EQ(-ESTALE, READ(&tokens[i], 8));
		}
		EXPECT_EQ(0, dev_info(self->lowest_fd, "grants"));
	}
}

TEST_F(grant, an_export_is_for_the_uid_that_makes_it)
{
	if (geteuid())
		SKIP(return, "needs root");
	EXPORT(self->owned, LEN, READ_WRITE);
	EXPECT_EQ(0, usrcache_peer_revoke(self->peer, &self->token));
	must(!seteuid(65534));
	EXPORT(self->owned, LEN, READ_WRITE);
	EXPECT_EQ(0, READ(&self->token, 1));
	must(!seteuid(0));
	EXPECT_EQ(-EACCES, READ(&self->token, 1));
}

struct race {
	struct usrcache_peer *peer;
	struct usrcache_token token;
	char *ones;
	unsigned int round, done;
};

#define RACE_ROUNDS 300
/* One chunk of a copy, during which the module does not look at the gate. */
#define RACE_LEN (128UL << 10)

static void *write_until_refused(void *arg)
{
	struct race *race = arg;

	for (unsigned int round = 1; round <= RACE_ROUNDS; round++) {
		while (__atomic_load_n(&race->round, __ATOMIC_ACQUIRE) != round)
			sched_yield();
		while (!usrcache_peer_write(race->peer, &race->token, 0, race->ones, RACE_LEN))
			;
		__atomic_store_n(&race->done, round, __ATOMIC_RELEASE);
	}
	return NULL;
}

/* The revoke comes as a chunk begins, and the chunk's last byte shows whether it waited. */
TEST_F(grant, closing_a_gate_waits_for_the_copy_in_flight)
{
	struct race race = { .peer = self->peer, .ones = memset(map_anon(NULL, RACE_LEN), 1, RACE_LEN) };
	volatile char *target = map_anon(NULL, RACE_LEN);
	unsigned int late = 0;
	pthread_t thread;

	must(!pthread_create(&thread, NULL, write_until_refused, &race));
	for (unsigned int round = 1; round <= RACE_ROUNDS; round++) {
		target[0] = 0;
		must(!usrcache_peer_export(self->peer, (char *)target, RACE_LEN, READ_WRITE, &race.token));
		__atomic_store_n(&race.round, round, __ATOMIC_RELEASE);
		while (!target[0])
			sched_yield();
		must(!usrcache_peer_revoke(self->peer, &race.token));
		target[RACE_LEN - 1] = 0;
		while (__atomic_load_n(&race.done, __ATOMIC_ACQUIRE) != round)
			sched_yield();
		late += target[RACE_LEN - 1];
	}
	pthread_join(thread, NULL);
	EXPECT_EQ(0, late);
}

TEST_HARNESS_MAIN
