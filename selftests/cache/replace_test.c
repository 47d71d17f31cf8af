// SPDX-License-Identifier: GPL-2.0-only
/* Never stale: every way we know to put other pages at an address. */
#include <fcntl.h>
#include <liburing.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sched.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "helpers/harness.h"
#include "mapping_change.h"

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

static bool move(char *from, char *to, size_t len, int flags)
{
	return mremap(from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to;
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

CHANGE_TABLE(replace, 1);

CHANGE(replace, anon, munmap_all);
CHANGE(replace, anon, raw_munmap);
CHANGE(replace, anon, munmap_middle);
CHANGE(replace, anon, map_fixed);
CHANGE(replace, anon, mremap_away);
CHANGE(replace, anon, mremap_onto);
CHANGE(replace, anon, mremap_dontunmap);
CHANGE(replace, anon, shrink_and_grow);
CHANGE(replace, anon, dontneed);
CHANGE(replace, anon, dontneed_middle);
CHANGE(replace, anon, dontneed_last);
CHANGE(replace, anon, dontneed_locked);
CHANGE(replace, anon, dontneed_unreadable);
CHANGE(replace, anon, dontneed_between_harmless);
CHANGE(replace, anon, dontneed_after_fork);
CHANGE(replace, anon, dontneed_by_thread);
CHANGE(replace, anon, dontneed_by_clone_vm);
CHANGE(replace, anon, dontneed_by_io_uring);
CHANGE(replace, anon, userfaultfd_copy);
CHANGE(replace, shared_anon, munmap_middle);
CHANGE(replace, shared_anon, madv_remove);
CHANGE(replace, shared_anon, madv_remove_by_child);
CHANGE(replace, memfd, truncate_all);
CHANGE(replace, memfd, truncate_by_child);
CHANGE(replace, memfd, punch);
CHANGE(replace, memfd, punch_by_child);
CHANGE(replace, memfd, punch_by_io_uring);
CHANGE(replace, memfd, open_truncating);
CHANGE(replace, memfd, pageout_then_punch);
CHANGE(replace, memfd, dontneed_then_truncate);
CHANGE(replace, memfd, remap_pages);
CHANGE(replace, private_memfd, dontneed_middle);
CHANGE(replace, private_memfd, truncate_by_child);
CHANGE(replace, disk, truncate_by_child);
CHANGE(replace, disk, direct_write);
CHANGE(replace, private_disk, dontneed);
CHANGE(replace, private_disk, truncate_all);
CHANGE(replace, sysv, detach);
CHANGE(replace, sysv, attach_another);
CHANGE(replace, sysv, madv_remove_by_child);
CHANGE(replace, thp, munmap_middle);
CHANGE(replace, thp, dontneed_huge);
CHANGE(replace, thp, dontneed_middle);
CHANGE(replace, thp, mremap_onto);
CHANGE(replace, hugetlb, munmap_all);
CHANGE(replace, hugetlb, dontneed);
CHANGE(replace, hugetlb, mremap_away);
CHANGE(replace, shared_hugetlb, munmap_all);
CHANGE(replace, shared_hugetlb, mremap_away);
CHANGE(replace, shared_hugetlb, punch_by_child);
CHANGE(replace, shared_hugetlb, truncate_all);
CHANGE(replace, shared_hugetlb, dontneed_then_truncate);
CHANGE(replace, brk, lower_break);
CHANGE(replace, heap, free_and_malloc);
CHANGE(replace, big_malloc, free_and_malloc);
CHANGE(replace, small_stack, next_thread);
CHANGE(replace, large_stack, next_thread);

TEST_HARNESS_MAIN
