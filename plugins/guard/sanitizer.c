// SPDX-License-Identifier: MIT
#include "report/preload_list.h"

__attribute__((__visibility__("default"))) const char *__asan_default_options(void);

/*
 * AddressSanitizer ends a program in which another library comes before its own, for fear
 * that the other replaces malloc(). We do not, so it need not look.
 */
const char *__asan_default_options(void)
{
	return USRC_ASAN_OPTION;
}
