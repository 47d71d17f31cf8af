// SPDX-License-Identifier: MIT
/* Reads a command line, and says what is wrong with it. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

const char *tool_name = "usrcache";
void (*complaint_filter)(char *text, size_t size);

static __printf(1, 0) void vcomplain(const char *format, va_list args)
{
	/* Keeps the order when both streams go to one place. */
	fflush(stdout);
	fprintf(stderr, "%s: ", tool_name);
	if (complaint_filter) {
		char text[4096];

		vsnprintf(text, sizeof(text), format, args);
		complaint_filter(text, sizeof(text));
		fputs(text, stderr);
	} else {
		vfprintf(stderr, format, args);
	}
	fputc('\n', stderr);
}

void complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vcomplain(format, args);
	va_end(args);
}

int usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vcomplain(format, args);
	va_end(args);
	fprintf(stderr, "Try '%s --help'.\n", tool_name);
	return EXIT_USAGE;
}

int finish_output(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	complain("cannot write to standard output");
	return status ?: EXIT_FAILURE;
}

static int read_option(int argc, char **argv, const char *letters, const struct option *options)
{
	int option = getopt_long(argc, argv, letters, options, NULL);
	const char *last = argv[optind - 1];

	if (option == ':')
		usage_error("%s needs a value", last);
	else if (option == '?' && optopt && strncmp(last, "--", 2) != 0)
		usage_error("unknown option '-%c'", optopt);
	else if (option == '?')
		usage_error("unknown option '%s'", last);
	return option == ':' ? '?' : option;
}

int next_option(int argc, char **argv, const struct option *options)
{
	return read_option(argc, argv, ":h", options);
}

int next_leading_option(int argc, char **argv, const struct option *options)
{
	return read_option(argc, argv, "+:h", options);
}

bool read_report_options(int argc, char **argv, const char *help, bool *json, int *status)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = next_option(argc, argv, json ? options : options + 1)) == 'j' && json)
		*json = true;
	if (option == 'h') {
		fputs(help, stdout);
		*status = EXIT_SUCCESS;
	} else if (option != -1) {
		*status = EXIT_USAGE;
	} else if (optind < argc) {
		*status = usage_error("unexpected argument '%s'", argv[optind]);
	} else {
		return true;
	}
	return false;
}

const char *scan_number(const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
	/* Not base 0, in which a LID padded with zeroes would be octal. */
	int base = strncasecmp(text, "0x", 2) ? 10 : 16;
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*value = strtoull(text, &end, base);
	return errno || *value < min || *value > max ? NULL : end;
}

int option_number(const char *option, uint64_t min, uint64_t max, uint64_t *value)
{
	const char *end = scan_number(optarg, min, max, value);

	if (end && !*end)
		return 0;
	return usage_error("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			   option, min, max, optarg);
}
