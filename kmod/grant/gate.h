/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_GATE_H
#define USRCACHE_GATE_H

#include <linux/atomic.h>
#include <linux/fs.h>
#include <linux/usrcache.h>

#include "core/context.h"

/**
 * struct usrcache_terms - What a token allows
 * @offset: Of its first byte, from the start of the watch.
 * @len: How many bytes.
 * @rights: A combination of &enum usrcache_grant_rights.
 * @gate: The gate that these were read from, or NULL if they are the grant's own.
 * @key: The gate's key at that time.
 */
struct usrcache_terms {
	u64 offset;
	u64 len;
	u32 rights;
	struct usrcache_gate *gate;
	u64 key;
};

void usrcache_gates_exit(void);

int usrcache_gates_prepare(struct usrcache_context *ctx);
void usrcache_gates_destroy(struct usrcache_context *ctx);
struct file *usrcache_gates_file(const struct usrcache_context *ctx);

void usrcache_gates_allow(bool allowed);
bool usrcache_gates_serve(const struct usrcache_gate *gates, u64 secret);
void usrcache_gates_close(struct usrcache_gate *gates, u64 secret);
unsigned int usrcache_gates_count(const struct usrcache_context *ctx);
s64 usrcache_gates_count_all(void);

/* Tells whether the owner has not closed the gate, if there is one, since @terms were read. */
static inline bool usrcache_gate_is_open(const struct usrcache_terms *terms)
{
	return !terms->gate || READ_ONCE(terms->gate->key) == terms->key;
}

/* Reads the gate that a token names, once. Returns false unless it is open for that token. */
static inline bool usrcache_gate_read(struct usrcache_gate *gates,
				      const struct usrcache_grant_token *token,
				      struct usrcache_terms *terms)
{
	struct usrcache_gate *gate = &gates[token->secret[1] % USRCACHE_GATES];
	u64 secret;

	terms->gate = gate;
	terms->key = token->secret[1];
	if (!terms->key || !usrcache_gate_is_open(terms))
		return false;
	/* Pairs with the release in the library's usrc_gate_open(), which writes the key last. */
	smp_rmb();
	secret = READ_ONCE(gate->secret);
	terms->offset = READ_ONCE(gate->offset);
	terms->len = READ_ONCE(gate->len);
	terms->rights = READ_ONCE(gate->rights);
	/*
	 * Pairs with the barrier in the library's usrc_gate_close(): if any of those fields
	 * belongs to the gate's next use, the key has changed.
	 */
	smp_rmb();
	return secret == token->secret[0] && usrcache_gate_is_open(terms);
}

/*
 * These two surround a copy, and the caller must not sleep between them: the owner is waiting.
 * It may copy only if the first returns true, but must call the second in any case.
 */
static inline bool usrcache_gate_enter(const struct usrcache_terms *terms)
{
	if (!terms->gate)
		return true;
	atomic_inc((atomic_t *)&terms->gate->copies);
	/* Pairs with usrc_gate_close(): either that sees this copy, or we see the gate closed. */
	smp_mb__after_atomic();
	return usrcache_gate_is_open(terms);
}

static inline void usrcache_gate_leave(const struct usrcache_terms *terms)
{
	if (!terms->gate)
		return;
	/* Pairs with the acquire in usrc_gate_close(): the copy is over before that returns. */
	smp_mb__before_atomic();
	atomic_dec((atomic_t *)&terms->gate->copies);
}

#endif
