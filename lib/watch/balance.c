// SPDX-License-Identifier: MIT
#include "watch/balance.h"
#include "watch/visit.h"

/* A client that has replaced all of its entries takes one part in this many of the others'. */
#define TURNOVER_PART 8

bool usrc_balance_claim(struct usrc_client *client, enum usrc_quota_kind kind, size_t used,
			size_t more, bool desperate, struct usrc_claim *claim)
{
	struct usrc_quota *quota = &client->quotas[kind];
	size_t excess = usrc_quota_excess(quota, used + more), others;

	if (likely(!excess))
		return false;
	others = READ_ONCE(*quota->sum) - quota->used;
	*claim = (struct usrc_claim) { .kind = kind, .amount = excess };
	quota->turnover += more;
	if (quota->turnover > used) {
		quota->turnover = 0;
		claim->amount = max_size(excess, others / TURNOVER_PART);
	} else if (!desperate && excess <= used) {
		claim->spare_up_to = used;
	}
	return others > claim->spare_up_to;
}

void usrc_balance_take(struct usrc_client *client, const struct usrc_claim *claim)
{
	const size_t *sum = client->quotas[claim->kind].sum;
	size_t left = claim->amount;

	usrc_lock(&usrc_process->lock);
	for (struct usrc_client *other = usrc_process->clients; other && left; other = other->next) {
		const struct usrc_quota *quota = &other->quotas[claim->kind];
		size_t before = READ_ONCE(quota->used), after;
		struct usrc_visit visit;

		if (other == client || quota->sum != sum || before <= claim->spare_up_to || other->closers)
			continue;
		usrc_visit_begin(other, &visit);
		other->ops->shrink(other, claim->kind, left, claim->no_callbacks);
		usrc_visit_end(&visit);
		after = READ_ONCE(quota->used);
		left -= after < before ? min_size(before - after, left) : 0;
	}
	usrc_unlock(&usrc_process->lock);
}
