/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Every way we know to put other pages at an address. Define REPLACEMENT(kind, action) first:
 * kind##_memory() makes a buffer, and action() replaces some of its pages.
 */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "helpers/memory.h"

#define PUNCH (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

/* One page: in the middle, unless the buffer is part of one. */
static off_t middle(const struct memory *m)
{
	return m->len / 2 / m->page * m->page;
}

static void munmap_all(struct memory *m)
{
	must(!munmap(m->addr, span(m)));
	map_anon(m->addr, span(m));
}

static void raw_munmap(struct memory *m)
{
	must(!syscall(SYS_munmap, m->addr, m->len));
	map_again(m, m->addr, m->len);
}

static void munmap_middle(struct memory *m)
{
	must(!munmap(m->addr + middle(m), m->page));
	map_again(m, m->addr + middle(m), m->page);
}

static void map_fixed(struct memory *m)
{
	map_anon(m->addr, span(m));
}

/* Not through libc, where the hook of UCX 1.13 loses the last argument. */
static bool move(char *from, char *to, size_t len, int flags)
{
	return syscall(SYS_mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == (long)to;
}

static void mremap_away(struct memory *m)
{
	bool moved = move(m->addr, m->addr + span(m), span(m), 0);

	must(moved || m->flags & MAP_HUGETLB);
	if (kernel_has(m, moved, EINVAL, "mremap() of hugetlb"))
		map_anon(m->addr, span(m));
}

static void mremap_onto(struct memory *m)
{
	must(move(map_anon(NULL, m->len), m->addr, m->len, 0));
}

static void mremap_dontunmap(struct memory *m)
{
	kernel_has(m, move(m->addr, m->addr + m->len, m->len, MREMAP_DONTUNMAP), EINVAL,
		   "MREMAP_DONTUNMAP");
}

static void shrink_and_grow(struct memory *m)
{
	must(mremap(m->addr, m->len, PAGE, 0) == m->addr);
	must(mremap(m->addr, PAGE, m->len, 0) == m->addr);
}

static void dontneed(struct memory *m)
{
	discard(m, m->addr, span(m));
}

static void dontneed_middle(struct memory *m)
{
	must(!madvise(m->addr + middle(m), m->page, MADV_DONTNEED));
}

static void dontneed_last(struct memory *m)
{
	must(!madvise(m->addr + m->len - PAGE, PAGE, MADV_DONTNEED));
}

static void dontneed_huge(struct memory *m)
{
	must(!madvise(m->addr, HUGE_PAGE, MADV_DONTNEED));
}

static void dontneed_locked(struct memory *m)
{
	must(!mlock(m->addr, m->len));
	kernel_has(m, !madvise(m->addr, m->len, MADV_DONTNEED_LOCKED), EINVAL,
		   "MADV_DONTNEED_LOCKED");
}

static void dontneed_unreadable(struct memory *m)
{
	must(!mprotect(m->addr, m->len, PROT_NONE));
	dontneed_middle(m);
	must(!mprotect(m->addr, m->len, PROT_READ | PROT_WRITE));
}

/* The suspect part must grow to take in both. */
static void dontneed_between_harmless(struct memory *m)
{
	must(!madvise(m->addr, PAGE, MADV_FREE));
	dontneed_middle(m);
	must(!madvise(m->addr + m->len - PAGE, PAGE, MADV_FREE));
}

static void dontneed_after_fork(struct memory *m)
{
	must(!in_child(m->addr[0]++));
	dontneed_middle(m);
}

static void *dontneed_thread(void *m)
{
	dontneed_middle(m);
	return NULL;
}

static void dontneed_by_thread(struct memory *m)
{
	must(!pthread_create(&m->thread, NULL, dontneed_thread, m));
	must(!pthread_join(m->thread, NULL));
}

static int dontneed_process(void *m)
{
	dontneed_middle(m);
	return 0;
}

static void dontneed_by_clone_vm(struct memory *m)
{
	must(!wait_for(clone(dontneed_process, map_anon(NULL, 1 << 16) + (1 << 16),
			     CLONE_VM | CLONE_VFORK, m)));
}

static void through_io_uring(struct memory *m, bool punch)
{
	struct io_uring_cqe *cqe;
	struct io_uring ring;

	/* RHEL 9 has it, but turns it off. */
	errno = -io_uring_queue_init(1, &ring, 0);
	if (!kernel_has(m, !errno, EPERM, "io_uring"))
		return;
	if (punch)
		io_uring_prep_fallocate(io_uring_get_sqe(&ring), m->fd, PUNCH, middle(m), PAGE);
	else
		io_uring_prep_madvise(io_uring_get_sqe(&ring), m->addr + middle(m), PAGE,
				      MADV_DONTNEED);
	must(io_uring_submit(&ring) == 1 && !io_uring_wait_cqe(&ring, &cqe) && !cqe->res);
	io_uring_queue_exit(&ring);
}

static void dontneed_by_io_uring(struct memory *m)
{
	through_io_uring(m, false);
}

static void punch_by_io_uring(struct memory *m)
{
	through_io_uring(m, true);
}

static void userfaultfd_copy(struct memory *m)
{
	int fd = open_userfaultfd(m);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = {
		{ (uintptr_t)m->addr, m->len }, UFFDIO_REGISTER_MODE_MISSING, 0
	};
	struct uffdio_copy copy = { (uintptr_t)m->addr + middle(m), (uintptr_t)m->addr, PAGE, 0, 0 };

	if (fd < 0)
		return;
	must(!dev_call(fd, UFFDIO_API, &api) && !dev_call(fd, UFFDIO_REGISTER, &range));
	dontneed_middle(m);
	must(!dev_call(fd, UFFDIO_COPY, &copy));
	close(fd);
}

static void madv_remove(struct memory *m)
{
	must(!madvise(m->addr + middle(m), m->page, MADV_REMOVE));
}

static void madv_remove_by_child(struct memory *m)
{
	must(!in_child(madv_remove(m)));
}

static void truncate_all(struct memory *m)
{
	must(!ftruncate(m->fd, 0) && !ftruncate(m->fd, span(m)));
}

static void truncate_by_child(struct memory *m)
{
	must(!in_child(munmap(m->addr, span(m)); truncate_all(m)));
}

static void punch(struct memory *m)
{
	must(!fallocate(m->fd, PUNCH, middle(m), m->page));
}

static void punch_by_child(struct memory *m)
{
	must(!in_child(munmap(m->addr, span(m)); punch(m)));
}

static void reopen(struct memory *m, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", m->fd);
	m->fd = open(path, O_RDWR | flags);
	must(m->fd >= 0);
}

static void open_truncating(struct memory *m)
{
	reopen(m, O_TRUNC);
	must(!ftruncate(m->fd, m->len));
}

static void pageout_then_punch(struct memory *m)
{
	must(!madvise(m->addr, m->len, MADV_PAGEOUT));
	punch(m);
}

static void dontneed_then_truncate(struct memory *m)
{
	dontneed(m);
	truncate_all(m);
}

/* It throws the page out of the page cache, pinned or not. */
static void direct_write(struct memory *m)
{
	reopen(m, O_DIRECT);
	must(pwrite(m->fd, map_anon(NULL, PAGE), PAGE, middle(m)) == PAGE);
}

static void remap_pages(struct memory *m)
{
	must(!ftruncate(m->fd, 2 * m->len));
	must(!remap_file_pages(m->addr + middle(m), PAGE, 0, m->len / PAGE, 0));
}

static void attach_another(struct memory *m)
{
	m->shm = shmget(IPC_PRIVATE, m->len, 0600);
	must(shmat(m->shm, m->addr, SHM_REMAP) == m->addr && !shmctl(m->shm, IPC_RMID, NULL));
}

static void detach(struct memory *m)
{
	must(!shmdt(m->addr));
	attach_another(m);
}

static void lower_break(struct memory *m)
{
	char *top = sbrk(0);

	must(top == (char *)m->block + 2 * m->len && !brk(m->block) && !brk(top));
}

static void free_and_malloc(struct memory *m)
{
	uintptr_t was = (uintptr_t)m->block;
	size_t size = malloc_usable_size(m->block);

	free(m->block);
	malloc_trim(0);
	m->block = malloc(size - 16);
	must((uintptr_t)m->block == was);
}

static void next_thread(struct memory *m)
{
	end_stack_thread(m);
	start_stack_thread(m);
}

REPLACEMENT(anon, munmap_all);
REPLACEMENT(anon, raw_munmap);
REPLACEMENT(anon, munmap_middle);
REPLACEMENT(anon, map_fixed);
REPLACEMENT(anon, mremap_away);
REPLACEMENT(anon, mremap_onto);
REPLACEMENT(anon, mremap_dontunmap);
REPLACEMENT(anon, shrink_and_grow);
REPLACEMENT(anon, dontneed);
REPLACEMENT(anon, dontneed_middle);
REPLACEMENT(anon, dontneed_last);
REPLACEMENT(anon, dontneed_locked);
REPLACEMENT(anon, dontneed_unreadable);
REPLACEMENT(anon, dontneed_between_harmless);
REPLACEMENT(anon, dontneed_after_fork);
REPLACEMENT(anon, dontneed_by_thread);
REPLACEMENT(anon, dontneed_by_clone_vm);
REPLACEMENT(anon, dontneed_by_io_uring);
REPLACEMENT(anon, userfaultfd_copy);
REPLACEMENT(shared_anon, munmap_middle);
REPLACEMENT(shared_anon, madv_remove);
REPLACEMENT(shared_anon, madv_remove_by_child);
REPLACEMENT(memfd, truncate_all);
REPLACEMENT(memfd, truncate_by_child);
REPLACEMENT(memfd, punch);
REPLACEMENT(memfd, punch_by_child);
REPLACEMENT(memfd, punch_by_io_uring);
REPLACEMENT(memfd, open_truncating);
REPLACEMENT(memfd, pageout_then_punch);
REPLACEMENT(memfd, dontneed_then_truncate);
REPLACEMENT(memfd, remap_pages);
REPLACEMENT(private_memfd, dontneed_middle);
REPLACEMENT(private_memfd, truncate_by_child);
REPLACEMENT(disk, truncate_by_child);
REPLACEMENT(disk, direct_write);
REPLACEMENT(private_disk, dontneed);
REPLACEMENT(private_disk, truncate_all);
REPLACEMENT(sysv, detach);
REPLACEMENT(sysv, attach_another);
REPLACEMENT(sysv, madv_remove_by_child);
REPLACEMENT(thp, munmap_middle);
REPLACEMENT(thp, dontneed_huge);
REPLACEMENT(thp, dontneed_middle);
REPLACEMENT(thp, mremap_onto);
REPLACEMENT(hugetlb, munmap_all);
REPLACEMENT(hugetlb, dontneed);
REPLACEMENT(hugetlb, mremap_away);
REPLACEMENT(shared_hugetlb, munmap_all);
REPLACEMENT(shared_hugetlb, mremap_away);
REPLACEMENT(shared_hugetlb, punch_by_child);
REPLACEMENT(shared_hugetlb, truncate_all);
REPLACEMENT(shared_hugetlb, dontneed_then_truncate);
REPLACEMENT(brk, lower_break);
REPLACEMENT(heap, free_and_malloc);
REPLACEMENT(big_malloc, free_and_malloc);
REPLACEMENT(small_stack, next_thread);
REPLACEMENT(large_stack, next_thread);
