// SPDX-License-Identifier: GPL-2.0-only
/* A program that is linked to AddressSanitizer, and has its own options for that. */
#include <sanitizer/asan_interface.h>
#include <stdio.h>

const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

int main(void)
{
	return puts("sanitized") < 0;
}
