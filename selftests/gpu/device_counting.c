// SPDX-License-Identifier: GPL-2.0-only
/*
 * The device for a machine with no adapter. A registration is a copy of the bytes that its
 * pages had. The cases write each allocation once, before its first get, so a registration
 * that has outlived its allocation sends the old bytes, as an adapter would.
 */
#include <stdlib.h>
#include <string.h>

#include "rig.h"

static int reg(void *ctx, const struct usrcache_request *what, void **handle)
{
	char *bytes = malloc(what->len);

	must(bytes);
	if (gpu_is_started)
		gpu->copy(bytes, what->addr, what->len);
	else
		memcpy(bytes, what->addr, what->len);
	*handle = bytes;
	return 0;
}

static int dereg(void *ctx, void *handle)
{
	free(handle);
	return 0;
}

static bool create(struct usrcache_attr *attr, struct usrcache **created)
{
	attr->reg = reg;
	attr->dereg = dereg;
	attr->flags |= USRCACHE_DEREG_IN_FREE;
	must_equal(0, usrcache_create(attr, created));
	return true;
}

static void send(const struct usrcache_reg *held, const char *addr, size_t len, char *to)
{
	memcpy(to, (char *)held->handle + (addr - (char *)held->addr), len);
}

const struct device counting_device = { "counting", create, send, NULL };
