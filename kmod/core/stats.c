// SPDX-License-Identifier: GPL-2.0-only
/* The counters: the node's totals, and each open's share of them. */
#include <linux/percpu.h>

#include "core/stats.h"

/* Per processor, because every message of every rank on the node changes one of them. */
static DEFINE_PER_CPU(s64, totals[USRCACHE_NR_COUNTERS]);

/**
 * usrcache_count() - Change one of an open's counts, and the node's total with it
 * @counts: The open's counts.
 * @counter: Which of them.
 * @delta: What to add.
 */
void usrcache_count(struct usrcache_counts *counts, enum usrcache_counter counter, s64 delta)
{
	atomic64_add(delta, &counts->of[counter]);
	this_cpu_add(totals[counter], delta);
}

/**
 * usrcache_total() - Add up one of the node's totals
 * @counter: Which of them.
 *
 * Return: The sum. It can be negative, if a fall on one processor was seen and the rise
 * on another was missed.
 */
s64 usrcache_total(enum usrcache_counter counter)
{
	s64 total = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(per_cpu(totals[counter], cpu));
	return total;
}
