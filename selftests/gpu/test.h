/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Running and judging the cases. The kernel's harness is not used, because a GPU machine
 * need not have the kernel's source. Each case has a process of its own.
 */
#ifndef GPU_TEST_H
#define GPU_TEST_H

#include <stdbool.h>

struct test_case {
	const char *name;
	void (*run)(void);
	bool sends;	/* it is worth running again over verbs */
};

#define CASE(function) { #function, function, false }
#define SENDING_CASE(function) { #function, function, true }

/* Each list ends with an empty case. The last three need a stand-in. */
extern const struct test_case common_cases[], cuda_cases[], cuda_free_cases[];
extern const struct test_case fault_cases[], cuda_fault_cases[], cuda_free_fault_cases[];

__attribute__((__noreturn__, __format__(printf, 1, 2))) void skip(const char *format, ...);
__attribute__((__noreturn__)) void fail(const char *file, int line, const char *what,
					long long expected, long long found);

static inline void compare(const char *file, int line, const char *what, long long expected,
			   long long found)
{
	if (expected != found)
		fail(file, line, what, expected, found);
}

#define must_equal(expected, found) \
	compare(__FILE__, __LINE__, #found, (long long)(expected), (long long)(found))
#define must(condition) \
	((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, true, false))

#endif
