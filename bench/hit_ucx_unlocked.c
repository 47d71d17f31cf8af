// SPDX-License-Identifier: MIT
/* UCX's inlined hit in a program that has one thread. */
#define NO_LOCK
#define ONE_THREAD

#include "hit_ucx_inline.c" /* NOLINT(bugprone-suspicious-include) */
