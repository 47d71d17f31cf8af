// SPDX-License-Identifier: GPL-2.0-only
/* The kinds of memory that the program registers. */
#include <string.h>

#include "program.h"

static char *map(void *at, size_t len, enum buffer_kind kind)
{
	bool is_shared = kind == BUFFER_SHARED || kind == BUFFER_SHARED_HUGE;
	int flags = MAP_ANONYMOUS | (is_shared ? MAP_SHARED : MAP_PRIVATE) |
		    (kind >= BUFFER_HUGE ? MAP_HUGETLB : 0) | (at ? MAP_FIXED : 0);
	char *addr = mmap(at, len, PROT_READ | PROT_WRITE, flags, -1, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

int buffer_allocate(struct buffer *buffer, enum buffer_kind kind, struct dice *dice)
{
	size_t len = 1 + roll(dice, MAX_BUFFER_BYTES >> roll(dice, 6));

	if (kind != BUFFER_HEAP)
		len = kind >= BUFFER_HUGE ? HUGE_PAGE : (len + PAGE - 1) / PAGE * PAGE;
	*buffer = (struct buffer) { kind, kind == BUFFER_HEAP ? malloc(len) : map(NULL, len, kind), len };
	if (!buffer->addr)
		return errno;
	memset(buffer->addr, 1, min_size(len, MAX_BUFFER_BYTES));
	return 0;
}

void buffer_free(struct buffer *buffer)
{
	if (buffer->kind == BUFFER_HEAP)
		free(buffer->addr);
	else if (buffer->addr)
		must(!munmap(buffer->addr, buffer->len));
	buffer->addr = NULL;
	runtime_progress();
}

/* Gives some of the buffer other pages, at the same addresses. */
int buffer_replace_pages(struct buffer *buffer, struct dice *dice)
{
	size_t first = roll(dice, buffer->len / PAGE ?: 1) * PAGE;
	size_t len = PAGE * (1 + roll(dice, (buffer->len - first) / PAGE ?: 1));
	bool maps_over = one_in(dice, 2);

	if (!buffer->addr || buffer->kind == BUFFER_HEAP || buffer->kind >= BUFFER_HUGE)
		return 0;
	if (maps_over)
		return map(buffer->addr + first, len, buffer->kind) ? 0 : errno;
	return madvise(buffer->addr + first, len,
		       buffer->kind == BUFFER_SHARED ? MADV_REMOVE : MADV_DONTNEED) ? errno : 0;
}
