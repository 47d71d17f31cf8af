// SPDX-License-Identifier: GPL-2.0-only
/*
 * A seeded fuzzer for the device. In each round, a new process's threads mix
 * requests with changes to their memory, forks and closes, until the process
 * finishes, exits, execs or is killed.
 *
 * Round n has the seed USRCACHE_TEST_SEED + n. That fixes each thread's choices,
 * but not how the threads interleave. USRCACHE_FUZZ_SECONDS sets the length.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include "core/util.h"
#include "fuzz.h"
#include "helpers/harness.h"

#define THREADS 4
#define MOVES 250
#define MEMLOCK (768 * PAGE)

/* How long to go on for beyond the time asked, while an operation has yet to be tried. */
#define MAX_ROUNDS 200

/* Tells the program that a round has executed it, and which descriptor it inherits. */
#define HEIR "USRCACHE_FUZZ_HEIR"

enum ending { FINISH, EXIT, EXEC, KILL, NR_ENDINGS };

struct round {
	struct test_state state;
	struct tally *tally;
	enum ending ending;
	bool over;
};

struct player {
	pthread_t thread;
	struct round *round;
	struct dice dice;
};

static void play_alone(struct test_state *state, struct dice *dice, struct tally *tally)
{
	fuzz_as_stranger(state, dice);
	/* The inherited descriptor stays open, perhaps beyond its owner's death. */
	state->fd = dev_open();
	for (int i = 0; i < 10; i++) {
		fuzz_request(state, dice, tally);
		fuzz_memory(state, dice);
	}
}

/* It can fail: pinned hugetlb pages are copied at once, from a small pool. */
static void fork_player(struct round *round, struct dice *dice)
{
	struct dice childs = { dice_bits(dice) };

	count_one(round->tally->forks);
	if (fork())
		return;
	play_alone(&round->state, &childs, round->tally);
	_exit(0);
}

/* Closes the device under the other threads, and never frees the number. */
static void reopen(struct round *round)
{
	int fd = dev_open();

	count_one(round->tally->reopens);
	must(dup2(fd, round->state.fd) >= 0);
	close(fd);
}

static void make_move(struct round *round, struct dice *dice)
{
	struct pollfd pollfd = { .fd = round->state.fd, .events = POLLIN };
	unsigned int move = roll(dice, 400);

	if (move < 1) {
		fork_player(round, dice);
	} else if (move < 3) {
		reopen(round);
	} else if (move < 8) {
		/* Long enough for the module's worker to get its turn. */
		poll(&pollfd, roll(dice, 2), 15);
	} else if (move < 12) {
		must(dev_info(round->state.fd, "pinned_bytes") >= 0);
	} else if (move < 140) {
		count_one(round->tally->changes);
		fuzz_memory(&round->state, dice);
	} else {
		fuzz_request(&round->state, dice, round->tally);
	}
}

static void *play(void *arg)
{
	struct player *player = arg;

	/* Unless the round is to finish, its end must find this thread busy. */
	for (int i = 0; i < MOVES || player->round->ending != FINISH; i++)
		make_move(player->round, &player->dice);
	return NULL;
}

/* Sleeps in read() with one watch, so a lost wake-up keeps the round from finishing. */
static void *sleep_in_read(void *arg)
{
	int fd = open(USRCACHE_DEVICE, O_RDONLY | O_CLOEXEC);
	struct player *player = arg;
	struct usrcache_death death;
	uint64_t id;

	must(fd >= 0);
	while (!__atomic_load_n(&player->round->over, __ATOMIC_RELAXED)) {
		char *addr = state_range(&player->round->state, &player->dice).addr;

		if (dev_watch(fd, addr, PAGE, 0, &id)) {
			usleep(1000);
			continue;
		}
		must(read(fd, &death, sizeof(death)) == sizeof(death));
		must(death.id == id && death.cookie == (uintptr_t)addr);
	}
	close(fd);
	return NULL;
}

static void on_alarm(int signal)
{
}

static void start_signals(void)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
	struct itimerval timer = { { 0, 20000 }, { 0, 20000 } };

	must(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &timer, NULL));
}

static void end_abruptly(struct round *round)
{
	char fd[16];

	if (round->ending == EXIT)
		_exit(0);
	if (round->ending == KILL)
		kill(getpid(), SIGKILL);

	/* The timer would outlive its handler. */
	signal(SIGALRM, SIG_IGN);
	snprintf(fd, sizeof(fd), "%d", dup(round->state.fd));
	must(!setenv(HEIR, fd, 1));
	must(!execl("/proc/self/exe", "fuzz_test", NULL));
}

static __attribute__((constructor)) void be_heir(void)
{
	struct dice dice = {};
	struct test_state state;

	if (!getenv(HEIR))
		return;
	state_open(&state, STATE_MAX);
	state.fd = (int)number_from_env(HEIR, 0);
	fuzz_as_stranger(&state, &dice);
	must(eventually(!dev_info(state.fd, "watches") && !dev_info(state.fd, "pinned_bytes")));
	_exit(0);
}

/* A live watch has pins, so waiting for those to go shows that the kept ones have died. */
static void remove_kept_watches(struct test_state *state)
{
	must(!state->nr_kept || eventually(!dev_info(state->fd, "pinned_bytes")));
	for (size_t i = 0; i < min_size(state->nr_kept, ARRAY_SIZE(state->kept)); i++)
		dev_unwatch(state->fd, state->kept[i]);
}

static void finish(struct round *round, struct player *players)
{
	struct test_state *state = &round->state;

	for (int i = 1; i < THREADS; i++)
		must(!pthread_join(players[i].thread, NULL));
	__atomic_store_n(&round->over, true, __ATOMIC_RELAXED);

	/* Every watch lies in here, so none may be left. */
	must(!munmap(state->memory, state->buffer + HUGE_PAGE - state->memory));
	must(!pthread_join(players[THREADS].thread, NULL));
	must(dev_drain(state->fd) >= 0);
	remove_kept_watches(state);
	must(!dev_info(state->fd, "watches") && !dev_info(state->fd, "pinned_bytes"));
	/* A gate that was opened after its grant had ended counts until its owner closes it. */
	if (!msync(STATE_GATES, PAGE, MS_ASYNC))
		memset(STATE_GATES, 0, PAGE);
	must(!dev_info(state->fd, "grants"));
	must(!munmap(STATE_VIEW, STATE_MAX) && eventually(!dev_info(state->fd, "share_mapped_bytes")));
}

static void play_round(uint64_t seed, struct tally *tally)
{
	struct round round = { .tally = tally, .ending = seed % NR_ENDINGS };
	char *bystander = map_anon(NULL, 4 * PAGE);
	struct player players[THREADS + 1];
	struct dice dice = { seed };
	int fd = dev_open();

	limit_memlock(MEMLOCK);
	state_open(&round.state, STATE_MAX);
	if (one_in(&dice, 2))
		start_signals();
	must(!dev_watch(fd, bystander, 4 * PAGE, USRCACHE_WATCH_WRITE, NULL));

	for (int i = 0; i <= THREADS; i++) {
		players[i] = (struct player) { .round = &round, .dice = { dice_bits(&dice) } };
		must(!i || !pthread_create(&players[i].thread, NULL,
					   i < THREADS ? play : sleep_in_read, &players[i]));
	}
	for (uint64_t moves = roll(&dice, MOVES); moves; moves--)
		make_move(&round, &players[0].dice);
	if (round.ending != FINISH)
		end_abruptly(&round);
	finish(&round, players);

	/* Nothing touched this watch's pages, until now. */
	must(dev_drain(fd) == 0);
	must(!madvise(bystander + PAGE, PAGE, MADV_DONTNEED) && dev_drain(fd) == 1);
	must(eventually(nothing_is_charged()));
}

/* Waits for the round's process and all of its orphans. True if none found a fault. */
static bool reap_round(pid_t leader, bool killed)
{
	bool ok = true;
	int status;
	pid_t pid;

	while ((pid = wait(&status)) > 0)
		ok &= status == (pid == leader && killed ? SIGKILL : 0);
	return ok;
}

static bool all_tried(const struct tally *tally)
{
	for (unsigned int i = 0; i < nr_ops; i++)
		if (!tally->granted[i] || (ops[i].command && !tally->refused[i]))
			return false;
	return tally->forks && tally->reopens;
}

TEST(fuzz)
{
	struct tally *tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long opens = read_number(SYSFS "opens"), bytes = read_number(SYSFS "pinned_bytes");
	time_t end = time(NULL) + (time_t)number_from_env("USRCACHE_FUZZ_SECONDS", 10);
	uint64_t first = announce_seed(), n;

	must(tally != MAP_FAILED && !prctl(PR_SET_CHILD_SUBREAPER, 1));
	for (n = 0; time(NULL) < end || n < NR_ENDINGS || (!all_tried(tally) && n < MAX_ROUNDS);
	     n++) {
		uint64_t seed = first + n;
		pid_t leader = fork();

		if (!leader) {
			play_round(seed, tally);
			_exit(0);
		}
		ASSERT_TRUE(leader > 0 && reap_round(leader, seed % NR_ENDINGS == KILL))
			TH_LOG("in the round with seed %llu", (unsigned long long)seed);
		ASSERT_TRUE(eventually(read_number(SYSFS "opens") <= opens &&
				       read_number(SYSFS "pinned_bytes") <= bytes))
			TH_LOG("after the round with seed %llu", (unsigned long long)seed);
	}

	printf("# %llu rounds, %lu changes to memory, %lu forks, %lu closes\n",
	       (unsigned long long)n, tally->changes, tally->forks, tally->reopens);
	for (unsigned int i = 0; i < nr_ops; i++)
		printf("# %s: %lu granted, %lu refused\n", ops[i].name, tally->granted[i],
		       tally->refused[i]);
	EXPECT_TRUE(all_tried(tally));
}

/* It asks the loaded module, so neither a header nor a list can hide an ioctl. */
TEST(the_table_has_every_ioctl)
{
	int fd = dev_open();

	for (unsigned int nr = 0; nr <= _IOC_NRMASK; nr++) {
		for (unsigned int dir = 0; dir <= _IOC_DIRMASK; dir++) {
			for (unsigned int size = 0; size <= (dir ? sizeof(union op_arg) : 0);
			     size += sizeof(uint64_t)) {
				unsigned long command = _IOC(dir, USRCACHE_IOC_TYPE, nr, size);

				EXPECT_EQ(!op_of(command), dev_call(fd, command, NULL) == -ENOTTY)
					TH_LOG("device_ops.c and the module differ on ioctl %#lx", command);
			}
		}
	}
	close(fd);
}

TEST_HARNESS_MAIN
