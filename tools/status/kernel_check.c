// SPDX-License-Identifier: MIT
/* The check of "usrcache status" that says what an older kernel cannot give. */
#include <stdio.h>
#include <string.h>

#include "checks.h"
#include "common/files.h"

void check_kernel(const struct node *node, struct verdict *verdict)
{
	const char *detail = "keeps pinned pages in place";
	char cow[32];

	/* A module without this file builds only for kernels that do. */
	read_text(cow, sizeof(cow), "/sys/class/misc/usrcache/copy_on_write");

	verdict->result = RESULT_OK;
	if (!node->module_loaded) {
		verdict->result = RESULT_SKIPPED;
		detail = "needs the module";
	} else if (!strcmp(cow, "mapcount")) {
		detail = "may move pinned pages, so buffers are checked again after fork, mprotect, NUMA scans and swapping";
	} else if (!strcmp(cow, "refcount")) {
		verdict->result = RESULT_WARNING;
		detail = "copies a pinned private page at the first write after it was write-protected";
		verdict->remedy = "The cache is never stale, but it registers a private buffer again after mprotect(), and private huge pages after fork(), and does not keep read-only private memory. To avoid that, run Linux 5.19 or later. See docs/module.md.";
	}
	snprintf(verdict->detail, sizeof(verdict->detail), "%s", detail);
}
