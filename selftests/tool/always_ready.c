// SPDX-License-Identifier: GPL-2.0-only
/*
 * Linked into a copy of the command, so that "usrcache run" can be tried on a machine
 * with no module. The real functions still run, for the benchmark to count.
 */
#include <stdbool.h>
#include <stddef.h>

const char *__real_why_module_is_unusable(void);
const char *__wrap_why_module_is_unusable(void);
bool __real_module_offers_shares(void);
bool __wrap_module_offers_shares(void);
bool __wrap_node_is_ready(void);

const char *__wrap_why_module_is_unusable(void)
{
	__real_why_module_is_unusable();
	return NULL;
}

bool __wrap_module_offers_shares(void)
{
	__real_module_offers_shares();
	return true;
}

bool __wrap_node_is_ready(void)
{
	return true;
}
