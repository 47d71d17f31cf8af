// SPDX-License-Identifier: MIT
/*
 * Gives libfabric's cache the module's invalidations. A buffer's key stays the
 * same while its registration is cached, and changes when its pages do.
 *
 *	cc libfabric.c $(pkg-config --cflags --libs usrcache-fabric)
 */
#include <inttypes.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <usrcache/fabric.h>

#define LEN (256 << 10)

static void check(long err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-err));
	exit(1);
}

static struct fi_info *find_verbs(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		exit(1);
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	check(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), "fi_getinfo");
	fi_freeinfo(hints);
	return info;
}

/* What a runtime does around each transfer. */
static uint64_t use(struct fid_domain *domain, const void *buffer, const char *when)
{
	struct fid_mr *mr;
	uint64_t key;

	check(fi_mr_reg(domain, buffer, LEN, FI_REMOTE_READ, 0, 0, 0, &mr, NULL), "fi_mr_reg");
	key = fi_mr_key(mr);
	printf("%-24s key %#" PRIx64 "\n", when, key);
	check(fi_close(&mr->fid), "fi_close");
	return key;
}

int main(void)
{
	void *buffer = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t cached, hit, renewed;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *info;

	if (buffer == MAP_FAILED)
		return 1;
	/* A runtime might carry on instead, with libfabric's own monitor. */
	if (usrcache_fabric_install()) {
		fprintf(stderr, "%s\n", usrcache_last_error());
		return 1;
	}
	info = find_verbs();
	check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
	check(fi_domain(fabric, info, &domain, NULL), "fi_domain");

	use(domain, buffer, "first use, watched:");
	cached = use(domain, buffer, "second use, cached:");
	hit = use(domain, buffer, "third use, a hit:");

	/* No hook in libc sees this. */
	if (syscall(SYS_madvise, buffer, LEN, MADV_DONTNEED))
		return 1;
	renewed = use(domain, buffer, "with new pages:");

	munmap(buffer, LEN);
	usrcache_fabric_progress();

	check(fi_close(&domain->fid), "fi_close");
	check(fi_close(&fabric->fid), "fi_close");
	fi_freeinfo(info);
	return hit == cached && renewed != cached ? 0 : 1;
}
