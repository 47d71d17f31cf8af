// SPDX-License-Identifier: MIT
#include "core/util.h"

__attribute__((__visibility__("default"))) const char *__tsan_default_options(void);

/*
 * ThreadSanitizer ends a child that starts a thread if its parent had more than one. The
 * releaser must not be the cause of that, in the parent or in the child.
 */
const char *__tsan_default_options(void)
{
	return "die_after_fork=0";
}
