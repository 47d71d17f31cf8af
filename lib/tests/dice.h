/* SPDX-License-Identifier: MIT */
/* Seeded random choices, for tests that must be able to make the same ones again. */
#ifndef TEST_DICE_H
#define TEST_DICE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct dice {
	uint64_t state;
};

/* SplitMix64: any seed will do, and neighbouring seeds have nothing in common. */
static inline uint64_t dice_bits(struct dice *dice)
{
	uint64_t bits = dice->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return bits ^ (bits >> 31);
}

/* A number below @sides. With no dice it is 0, so put the plainest choice there. */
static inline uint64_t roll(struct dice *dice, uint64_t sides)
{
	return dice ? dice_bits(dice) % sides : 0;
}

static inline bool one_in(struct dice *dice, uint64_t sides)
{
	return roll(dice, sides) == sides - 1;
}

#define pick(dice, array) ((array)[roll(dice, sizeof(array) / sizeof(*(array)))])

static inline uint64_t number_from_env(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

/* USRCACHE_TEST_SEED, or a new seed. It is printed before anything can go wrong. */
static inline uint64_t announce_seed(void)
{
	struct timespec now;
	uint64_t seed;

	clock_gettime(CLOCK_REALTIME, &now);
	seed = number_from_env("USRCACHE_TEST_SEED", (uint32_t)(now.tv_sec ^ now.tv_nsec));
	printf("# USRCACHE_TEST_SEED=%llu\n", (unsigned long long)seed);
	fflush(stdout);
	return seed;
}

#endif
