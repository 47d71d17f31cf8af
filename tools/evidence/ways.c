// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "buffer.h"
#include "common/files.h"
#include "trial.h"
#include "uring.h"
#include "ways.h"

#define PAGE ((size_t)getpagesize())
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Most machines have hugetlb pages of this size, whatever their default is. */
#define HUGETLB_SHIFT 21
#define HUGETLB_LEN (1UL << HUGETLB_SHIFT)
#define LARGEST_THP (32UL << 20)

/* More than the heap has spare, so that malloc() maps it. */
#define LARGE_BLOCK (4UL << 20)

static char *align_up(void *addr, size_t alignment)
{
	return (char *)addr + -(uintptr_t)addr % alignment;
}

/* The offset of the page that is replaced, if only one is. */
static size_t middle(const struct memory *memory)
{
	return memory->len / PAGE / 2 * PAGE;
}

static char *map(char *addr, size_t len, int flags, int file)
{
	addr = mmap(addr, len, READ_WRITE, flags | (addr ? MAP_FIXED : 0), file, 0);
	trial_need(addr != MAP_FAILED, "mmap()");
	return addr;
}

void memory_release(struct memory *memory)
{
	if (!memory->block)
		munmap(memory->addr, memory->len);
}

static void make_private(struct memory *memory)
{
	memory->len = buffer_len();
	memory->addr = buffer_map(NULL, memory->len);
}

static void unmap_all(struct memory *memory)
{
	trial_need(!munmap(memory->addr, memory->len), "munmap()");
	buffer_map(memory->addr, memory->len);
}

static void unmap_page(struct memory *memory)
{
	trial_need(!syscall(SYS_munmap, memory->addr + middle(memory), PAGE), "munmap()");
	buffer_map(memory->addr + middle(memory), PAGE);
}

static void map_over(struct memory *memory)
{
	buffer_map(memory->addr, memory->len);
}

static void move(char *from, char *to, size_t len)
{
	trial_need(mremap(from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to, "mremap()");
}

static void move_away(struct memory *memory)
{
	move(memory->addr, buffer_map(NULL, memory->len), memory->len);
	buffer_map(memory->addr, memory->len);
}

static void move_onto(struct memory *memory)
{
	move(buffer_map(NULL, memory->len), memory->addr, memory->len);
}

static void discard_page(struct memory *memory)
{
	trial_need(!madvise(memory->addr + middle(memory), PAGE, MADV_DONTNEED), "MADV_DONTNEED");
}

static void discard_all(struct memory *memory)
{
	trial_need(!madvise(memory->addr, memory->len, MADV_DONTNEED), "MADV_DONTNEED");
}

static void discard_by_uring(struct memory *memory)
{
	uring_madvise(memory->addr + middle(memory), PAGE, MADV_DONTNEED);
}

static void make_block(struct memory *memory)
{
	/* Otherwise the first free() raises the threshold, and later blocks come from the heap. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK / 2);
	memory->block = malloc(LARGE_BLOCK);
	trial_need(memory->block, "malloc()");
	memory->addr = align_up(memory->block, PAGE);
	memory->len = buffer_len();
}

static void free_block(struct memory *memory)
{
	uintptr_t before = (uintptr_t)memory->addr;

	free(memory->block);
	make_block(memory);
	if ((uintptr_t)memory->addr != before)
		trial_end(NOT_TRIED, "malloc() did not give the same address again.");
}

static void raise_break(struct memory *memory)
{
	trial_need((intptr_t)sbrk(memory->len + PAGE) != -1, "sbrk()");
}

static void make_break(struct memory *memory)
{
	/* From now on malloc() maps what it needs, and leaves the break to us. */
	mallopt(M_MMAP_THRESHOLD, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	memory->block = sbrk(0);
	memory->addr = align_up(memory->block, PAGE);
	memory->len = buffer_len();
	raise_break(memory);
}

static void lower_break(struct memory *memory)
{
	if (sbrk(0) != (char *)memory->block + memory->len + PAGE)
		trial_end(NOT_TRIED, "The allocator has moved the program break.");
	trial_need(!brk(memory->block), "brk()");
	raise_break(memory);
}

/* At @addr, or anywhere for NULL. */
static char *attach_segment(char *addr, size_t len)
{
	int id = shmget(IPC_PRIVATE, len, 0600);

	trial_need(id >= 0, "shmget()");
	addr = shmat(id, addr, 0);
	/* The segment now ends with its last attachment. */
	shmctl(id, IPC_RMID, NULL);
	trial_need((intptr_t)addr != -1, "shmat()");
	return addr;
}

static void make_segment(struct memory *memory)
{
	memory->len = buffer_len();
	memory->addr = attach_segment(NULL, memory->len);
}

static void swap_segment(struct memory *memory)
{
	trial_need(!shmdt(memory->addr), "shmdt()");
	attach_segment(memory->addr, memory->len);
}

static void make_shared(struct memory *memory)
{
	memory->len = buffer_len();
	memory->addr = map(NULL, memory->len, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void remove_page(struct memory *memory)
{
	trial_need(!madvise(memory->addr + middle(memory), PAGE, MADV_REMOVE), "MADV_REMOVE");
}

static void truncate_file(struct memory *memory)
{
	trial_need(!ftruncate(memory->file, 0) && !ftruncate(memory->file, memory->len), "ftruncate()");
}

/* A memfd has no name in any file system, so nothing is left behind. */
static void open_file(struct memory *memory)
{
	memory->len = buffer_len();
	memory->file = memfd_create("usrcache-evidence", 0);
	trial_need(memory->file >= 0, "memfd_create()");
}

static void make_shared_file(struct memory *memory)
{
	truncate_file(memory);
	memory->addr = map(NULL, memory->len, MAP_SHARED, memory->file);
}

static void make_private_file(struct memory *memory)
{
	truncate_file(memory);
	memory->addr = map(NULL, memory->len, MAP_PRIVATE, memory->file);
}

static void punch_hole(struct memory *memory)
{
	trial_need(!fallocate(memory->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      middle(memory), PAGE), "fallocate()");
}

static void serve_punch(int request, void *memory)
{
	(void)request;
	punch_hole(memory);
}

/* Not a fork() at the time of the change: that can end cached entries by itself. */
static void start_puncher(struct memory *memory)
{
	open_file(memory);
	memory->server = trial_start_server(serve_punch, memory);
}

static void ask_puncher(struct memory *memory)
{
	trial_ask(memory->server, 0);
}

static long anonymous_huge_kib(void)
{
	static const char key[] = "AnonHugePages:";
	const char *line;
	char text[4096];

	read_text(text, sizeof(text), "/proc/self/smaps_rollup");
	line = strstr(text, key);
	return line ? strtol(line + strlen(key), NULL, 10) : 0;
}

/* The buffer is the whole huge page, so that an adapter can translate it with one entry. */
static void make_thp(struct memory *memory)
{
	long before = anonymous_huge_kib();
	char size[32];

	read_text(size, sizeof(size), "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
	memory->len = strtoul(size, NULL, 10);
	if (!memory->len)
		trial_end(NOT_TRIED, "The kernel has no transparent huge pages.");
	if (memory->len > LARGEST_THP)
		trial_end(NOT_TRIED, "A transparent huge page is %zu MiB here, which is too much to pin.",
			  memory->len >> 20);

	memory->addr = align_up(map(NULL, 2 * memory->len, MAP_PRIVATE | MAP_ANONYMOUS, -1), memory->len);
	madvise(memory->addr, memory->len, MADV_HUGEPAGE);
	WRITE_ONCE(*memory->addr, 1);
	if (anonymous_huge_kib() <= before)
		trial_end(NOT_TRIED, "The kernel gave no transparent huge page: they are off, or none is free.");
}

static char *map_hugetlb(char *addr)
{
	int zero = open("/dev/zero", O_RDONLY);

	addr = mmap(addr, HUGETLB_LEN, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB |
		    HUGETLB_SHIFT << MAP_HUGE_SHIFT | (addr ? MAP_FIXED : 0), -1, 0);
	/* If the job's cgroup allows no such page, a read fails where a store would give SIGBUS. */
	if (addr == MAP_FAILED || read(zero, addr, 1) != 1)
		trial_end(NOT_TRIED, "This needs two free hugetlb pages of 2 MiB (vm.nr_hugepages).");
	close(zero);
	return addr;
}

static void make_hugetlb(struct memory *memory)
{
	memory->len = HUGETLB_LEN;
	memory->addr = map_hugetlb(NULL);
}

static void unmap_hugetlb(struct memory *memory)
{
	trial_need(!munmap(memory->addr, memory->len), "munmap()");
	map_hugetlb(memory->addr);
}

const struct way ways[] = {
	{ "munmap", "munmap() and mmap()", make_private, unmap_all, NULL },
	{ "munmap-page", "the same of one page, by a raw system call", make_private, unmap_page, NULL },
	{ "map-fixed", "mmap() over the buffer", make_private, map_over, NULL },
	{ "mremap-away", "mremap() of the buffer", make_private, move_away, NULL },
	{ "mremap-onto", "mremap() onto the buffer", make_private, move_onto, NULL },
	{ "dontneed", "MADV_DONTNEED of one page", make_private, discard_page, NULL },
	{ "io-uring", "the same, through io_uring", make_private, discard_by_uring, NULL },
	{ "free", "free() and malloc() of a large block", make_block, free_block, NULL },
	{ "brk", "the heap shrinks and grows", make_break, lower_break, NULL },
	{ "shmdt", "another System V segment", make_segment, swap_segment, NULL },
	{ "remove", "MADV_REMOVE in shared memory", make_shared, remove_page, NULL },
	{ "punch", "a hole punch in a memfd", make_shared_file, punch_hole, open_file },
	{ "punch-other", "the same, by another process", make_shared_file, ask_puncher, start_puncher },
	{ "truncate", "truncation of a memfd", make_shared_file, truncate_file, open_file },
	{ "truncate-cow", "the same, under a private mapping", make_private_file, truncate_file, open_file },
	{ "thp", "MADV_DONTNEED of a transparent huge page", make_thp, discard_all, NULL },
	{ "thp-part", "the same, of one small page in it", make_thp, discard_page, NULL },
	{ "hugetlb", "munmap() and mmap() of a hugetlb page", make_hugetlb, unmap_hugetlb, NULL },
};
