// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "text.h"

#define REPLACEMENT	0xfffd
#define HIGH_SURROGATE	0xd800
#define LOW_SURROGATE	0xdc00
#define LAST_SURROGATE	0xdfff
#define SECOND_PLANE	0x10000
#define LAST_CHARACTER	0x10ffff

static bool is_printable_ascii(uint32_t character)
{
	return character >= ' ' && character <= '~';
}

static void print_byte(FILE *to, unsigned char byte, const char *backslash, const char *quote)
{
	if (byte == '\\')
		fprintf(to, "%s%s", backslash, backslash);
	else if (byte == '"')
		fputs(quote, to);
	else if (is_printable_ascii(byte))
		fputc(byte, to);
	else
		fprintf(to, "%sx%02x", backslash, byte);
}

static void print_escaped(FILE *to, const char *text, const char *backslash, const char *quote)
{
	for (; *text; text++)
		print_byte(to, *text, backslash, quote);
}

void fprint_visible(FILE *to, const char *text)
{
	print_escaped(to, text, "\\", "\"");
}

void print_visible(const char *text)
{
	fprint_visible(stdout, text);
}

static int visible_width(unsigned char byte)
{
	if (byte == '\\')
		return strlen("\\\\");
	return is_printable_ascii(byte) ? 1 : strlen("\\xNN");
}

int print_clipped(const char *text, int width)
{
	const char *ending = "";
	int needed = 0, used = 0;

	for (const char *byte = text; *byte && needed <= width; byte++)
		needed += visible_width(*byte);
	if (needed > width)
		ending = "...";
	for (; *text && used + visible_width(*text) + (int)strlen(ending) <= width; text++) {
		print_byte(stdout, *text, "\\", "\"");
		used += visible_width(*text);
	}
	fputs(ending, stdout);
	return used + strlen(ending);
}

void print_label_value(const char *text)
{
	putchar('"');
	print_escaped(stdout, text, "\\\\", "\\\"");
	putchar('"');
}

/* Decodes UTF-8, whatever the locale. It takes one byte only of a bad sequence. */
static uint32_t take_character(const unsigned char **text)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = SECOND_PLANE };
	const unsigned char *bytes = (*text)++;
	unsigned int length = 0;
	uint32_t character;

	while (bytes[0] & (0x80 >> length))
		length++;
	if (!length)
		return bytes[0];
	if (length == 1 || length >= ARRAY_SIZE(least))
		return REPLACEMENT;

	character = bytes[0] & (0x7f >> length);
	for (unsigned int i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return REPLACEMENT;
		character = character << 6 | (bytes[i] & 0x3f);
	}
	if (character < least[length] || character > LAST_CHARACTER ||
	    (character >= HIGH_SURROGATE && character <= LAST_SURROGATE))
		return REPLACEMENT;
	*text = bytes + length;
	return character;
}

void print_json_string(const char *text)
{
	const unsigned char *rest = (const unsigned char *)text;

	if (!text) {
		fputs("null", stdout);
		return;
	}
	putchar('"');
	while (*rest) {
		uint32_t character = take_character(&rest);

		if (character == '"' || character == '\\')
			printf("\\%c", character);
		else if (is_printable_ascii(character))
			putchar(character);
		else if (character < SECOND_PLANE)
			printf("\\u%04x", character);
		else
			printf("\\u%04x\\u%04x", HIGH_SURROGATE + ((character - SECOND_PLANE) >> 10),
			       LOW_SURROGATE + (character & 0x3ff));
	}
	putchar('"');
}

void print_json_number(bool known, uint64_t value)
{
	if (known)
		printf("%" PRIu64, value);
	else
		fputs("null", stdout);
}

void print_size(int width, uint64_t bytes)
{
	const char *unit = "KMGTPE";
	double scaled = bytes / 1024.0;

	for (; scaled >= 1024; unit++)
		scaled /= 1024;
	if (bytes >= 1024)
		printf("%*.1f%c", width - 1, scaled, *unit);
	else
		printf("%*" PRIu64, width, bytes);
}

static double hit_rate(uint64_t hits, uint64_t misses)
{
	return (double)hits / ((double)hits + (double)misses);
}

void print_hit_rate(int width, uint64_t hits, uint64_t misses)
{
	double percent;

	if (!hits && !misses) {
		printf("%*s", width, "-");
		return;
	}
	percent = 100 * hit_rate(hits, misses);
	printf("%*.1f%%", width - 1, misses && percent > 99.9 ? 99.9 : percent);
}

void print_json_hit_rate(uint64_t hits, uint64_t misses)
{
	if (hits || misses)
		printf("%.6f", hit_rate(hits, misses));
	else
		fputs("null", stdout);
}
