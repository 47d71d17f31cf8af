// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <usrcache/local.h>

#include "tests/fake.h"
#include "helpers/adapter.h"
#include "helpers/pipe_device.h"
#include "mapping_change.h"

/* Each reaches the module's comparison in another state. */
static const struct trial {
	unsigned int access;
	bool untouched;		/* registered before the CPU ever touches it */
	bool get_first;		/* got before the CPU's next write, and held during it */
	bool pause;		/* the module's worker gets there before we do */
	bool inlined;		/* through a handle */
	bool held;		/* during the change, so that a fork cannot end it first */
} trials[] = {
	{ .access = USRCACHE_LOCAL_WRITE },
	{ .untouched = true, .get_first = true, .held = true },
	{ .access = USRCACHE_REMOTE_READ, .get_first = true, .pause = true },
	{ .access = USRCACHE_LOCAL_WRITE, .get_first = true, .inlined = true },
};

static bool is_set(const char *variable, const char *value)
{
	return !strcmp(getenv(variable) ?: "", value);
}

/* In these, no @adapter means that the device is a pipe. */
static struct usrcache *create_cache(struct adapter *adapter, bool blind)
{
	struct usrcache_attr attr = {
		.size = sizeof(attr),
		.monitor = blind ? USRCACHE_MONITOR_MANUAL : USRCACHE_MONITOR_KERNEL,
	};
	struct usrcache *cache;

	if (adapter) {
		must(!usrcache_verbs_create(adapter->inbox->pd, &attr, &cache));
		return cache;
	}
	attr.reg = pipe_reg;
	attr.dereg = pipe_dereg;
	must(!usrcache_create(&attr, &cache));
	return cache;
}

/*
 * Gets the buffer, through @local unless that is NULL. Then fills it unless @seed is 0, and asks
 * the device what it holds.
 */
static bool is_fresh(struct adapter *adapter, struct usrcache *cache, struct usrcache_local *local,
		     const struct memory *m, unsigned int access, uint64_t seed)
{
	const struct usrcache_reg *reg;
	bool fresh;

	if (local)
		must(!usrcache_local_get(local, m->addr, m->len, access, &reg));
	else
		must(!usrcache_get(cache, m->addr, m->len, access, &reg));
	if (seed)
		fill(m->addr, m->len, seed);
	fresh = adapter ? adapter_agrees(adapter, reg, m->addr, m->len) :
			  pipe_agrees(reg, m->addr, m->len);
	if (local)
		usrcache_local_put(local, reg);
	else
		usrcache_put(cache, reg);
	return fresh;
}

/*
 * Where copy-on-write takes pinned pages, some harmless changes do replace them. The witness
 * is a registration that is never renewed: a new one is needed only if that goes stale.
 */
static void run_trial(const struct trial *trial, struct adapter *adapter, struct memory *m,
		      void (*act)(struct memory *m), struct outcome *outcome)
{
	bool blind = is_set("USRCACHE_TEST_MONITOR", "manual");
	struct usrcache *cache = create_cache(adapter, blind);
	struct usrcache *witness = cow_takes_pinned_pages() ? create_cache(adapter, true) : NULL;
	unsigned int access = m->on_disk ? trial->access & ~USRCACHE_LOCAL_WRITE : trial->access;
	struct usrcache_local *local = NULL;
	const struct usrcache_reg *held = NULL, *held_witness = NULL;
	/* A fork would empty a blind cache, which cannot tell shared memory from private. */
	bool holds = m->held || trial->held || blind;
	char *addr = m->addr;
	bool fresh = true;

	must(!trial->inlined || !usrcache_local_open(cache, &local));
	/* With no watch to break copy-on-write, a pipe would take the zero page, and be stale at once. */
	if (trial->untouched && (adapter || !blind))
		must(!touch(cache, addr, m->len, access));
	fill(addr, m->len, 1);
	must(is_fresh(adapter, cache, local, m, access, 0));
	must(stats_of(cache).registrations == 1);
	must(!witness || is_fresh(adapter, witness, NULL, m, access, 0));

	must(!holds || !usrcache_get(cache, addr, m->len, access, &held));
	must(!holds || !witness || !usrcache_get(witness, addr, m->len, access, &held_witness));
	act(m);
	usrcache_put(cache, held);
	usrcache_put(witness, held_witness);
	must(m->addr == addr);
	if (trial->pause)
		usleep(40000);
	if (trial->get_first)
		fresh = is_fresh(adapter, cache, local, m, access, 2);
	fill(addr, m->len, 3);
	fresh &= is_fresh(adapter, cache, local, m, access, 0);

	outcome->trials++;
	outcome->stale += !fresh;
	outcome->registered_again += (int)stats_of(cache).registrations - 1;
	outcome->uncached += (int)stats_of(cache).uncached;
	outcome->taken_by_cow += witness && !is_fresh(adapter, witness, NULL, m, access, 0);
	usrcache_local_close(local);
	must(!usrcache_destroy(cache) && (!witness || !usrcache_destroy(witness)));
}

/* Reads through the attachment first, so that it is the peer that faults. */
static bool differs(const char *view, const struct memory *m, char *copy)
{
	return !!memcmp(memcpy(copy, view, m->len), m->addr, m->len);
}

static void run_share_trial(struct memory *m, void (*act)(struct memory *m), struct outcome *outcome)
{
	struct usrcache_ioc_share share = {
		.size = sizeof(share),
		.rights = USRCACHE_GRANT_READ | USRCACHE_GRANT_WRITE,
		.addr = (uintptr_t)m->addr,
		.len = m->len,
	};
	struct usrcache_ioc_attach attach = { .size = sizeof(attach), .flags = USRCACHE_ATTACH_WRITE };
	int fd = dev_open(), err = dev_call(fd, USRCACHE_IOC_SHARE, &share);
	char *copy = map_anon(NULL, m->len), *view;

	if (err == -ENOTTY || err == -EOPNOTSUPP)
		return;
	attach.id = share.out_id;
	attach.len = m->len;
	must(!err && !dev_call(fd, USRCACHE_IOC_ATTACH, &attach));
	view = (char *)(uintptr_t)attach.out_addr;
	fill(view, m->len, 1);
	outcome->stale_in_peer += differs(view, m, copy);

	m->unpinned = true;
	act(m);
	outcome->stale_in_peer += differs(view, m, copy);
	fill(m->addr, m->len, 2);
	outcome->stale_in_peer += differs(view, m, copy);
	fill(view, m->len, 3);
	outcome->stale_in_peer += differs(view, m, copy);
	close(fd);
}

/* RHEL 9.6's verbs pin everything for writing, which it refuses for a shared file on a disk. */
static bool verbs_can_register(struct ibv_pd *pd, void (*make)(struct memory *m))
{
	static struct memory sample;
	struct ibv_mr *mr;

	make(&sample);
	mr = ibv_reg_mr(pd, sample.addr, sample.len, 0);
	must(mr ? !ibv_dereg_mr(mr) : errno == EFAULT);
	return mr;
}

struct outcome try_change(void (*make)(struct memory *m), void (*act)(struct memory *m))
{
	static struct memory memories[sizeof(trials) / sizeof(*trials)], shared;
	struct ibv_pd *pd = is_set("USRCACHE_TEST_DEVICE", "pipe") ? NULL : loopback_open_pd(NULL);
	struct outcome outcome = {};
	struct adapter adapter, *judge = pd ? &adapter : NULL;

	if (pd)
		adapter_open(&adapter, pd);
	for (size_t i = 0; i < sizeof(trials) / sizeof(*trials) && !outcome.missing; i++) {
		make(&memories[i]);
		outcome.missing = memories[i].missing;
		if (outcome.missing)
			break;
		if (!i && pd && memories[i].on_disk && !verbs_can_register(pd, make))
			judge = NULL;
		run_trial(&trials[i], judge, &memories[i], act, &outcome);
		outcome.missing = memories[i].missing;
	}
	if (!outcome.missing)
		make(&shared);
	if (!outcome.missing && !shared.missing)
		run_share_trial(&shared, act, &outcome);
	outcome.missing = outcome.missing ?: shared.missing;
	if (pd) {
		adapter_close(&adapter);
		loopback_close_pd(pd);
	}
	return outcome;
}
