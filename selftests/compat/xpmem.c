// SPDX-License-Identifier: GPL-2.0-only
/* A child writes to its parent's memory through libxpmem. The release has no such example. */
#include <err.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xpmem.h>

/* An attachment starts at a page, of whatever size. */
static _Alignas(65536) int word = 1;

static int add_one(xpmem_segid_t segment)
{
	struct xpmem_addr where = {
		.apid = xpmem_get(segment, XPMEM_RDWR, XPMEM_PERMIT_MODE, NULL),
		.offset = (off_t)&word,
	};
	int *attached = xpmem_attach(where, sizeof(word), NULL);

	if (attached == (void *)-1)
		err(1, "cannot attach");
	++*attached;
	return xpmem_detach(attached) || xpmem_release(where.apid);
}

int main(void)
{
	xpmem_segid_t segment = xpmem_make(NULL, XPMEM_MAXADDR_SIZE, XPMEM_PERMIT_MODE, (void *)0600);
	int status;

	if (segment == -1)
		err(1, "cannot make a segment");
	if (!fork())
		_exit(add_one(segment));
	return wait(&status) < 0 || status || __atomic_load_n(&word, __ATOMIC_RELAXED) != 2 ||
	       xpmem_remove(segment);
}
