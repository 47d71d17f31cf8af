// SPDX-License-Identifier: MIT
/*
 * Where POWER's long double is IEEE's, as on RHEL 10, the headers give the printf() family names
 * from glibc 2.32. We print no long double, so these hidden definitions call the old functions.
 */
#include <stdarg.h>
#include <stddef.h>

#ifdef __LONG_DOUBLE_IEEE128__

#define SPREAD(...) __VA_ARGS__

/* Defines both forms of one function. @parameters are those before the format, and @names name them. */
#define BEFORE_IEEE128(variadic, listed, old, parameters, names)				\
	int old_##listed(SPREAD parameters, const char *format, va_list args) __asm__(#old);	\
	int listed(SPREAD parameters, const char *format, va_list args);			\
	int listed(SPREAD parameters, const char *format, va_list args)				\
	{											\
		return old_##listed(SPREAD names, format, args);				\
	}											\
	int variadic(SPREAD parameters, const char *format, ...);				\
	int variadic(SPREAD parameters, const char *format, ...)				\
	{											\
		va_list args;									\
		int length;									\
												\
		va_start(args, format);								\
		length = listed(SPREAD names, format, args);					\
		va_end(args);									\
		return length;									\
	}

BEFORE_IEEE128(__snprintfieee128, __vsnprintfieee128, vsnprintf, (char *to, size_t size), (to, size))
BEFORE_IEEE128(__asprintfieee128, __vasprintfieee128, vasprintf, (char **to), (to))
BEFORE_IEEE128(__snprintf_chkieee128, __vsnprintf_chkieee128, __vsnprintf_chk,
	       (char *to, size_t size, int level, size_t room), (to, size, level, room))
BEFORE_IEEE128(__asprintf_chkieee128, __vasprintf_chkieee128, __vasprintf_chk, (char **to, int level), (to, level))

#endif
