// SPDX-License-Identifier: MIT
/* The owner's records of what it has exported. A token carries the slot of its own. */
#include <string.h>

#include "core/pages.h"
#include "peer/peer.h"

#define COPY_RIGHTS (USRCACHE_PEER_READ | USRCACHE_PEER_WRITE)
#define ALL_RIGHTS (COPY_RIGHTS | USRCACHE_PEER_MAP | USRCACHE_PEER_ANY_USER)

/* Chunks double in size. RECORD_CHUNKS of them just fit a token's 24 bits. */
#define FIRST_CHUNK 256

static size_t chunk_bytes(unsigned int chunk)
{
	return (FIRST_CHUNK * sizeof(struct record)) << chunk;
}

static struct record *record_at(const struct usrcache_peer *peer, uint32_t slot)
{
	unsigned int chunk = doubling_chunk(slot, FIRST_CHUNK);

	return &peer->chunks[chunk][doubling_offset(slot, FIRST_CHUNK)];
}

static struct record *record_new(struct usrcache_peer *peer)
{
	unsigned int chunk = doubling_chunk(peer->nr_records, FIRST_CHUNK);
	struct record *record;

	if (chunk >= RECORD_CHUNKS)
		return NULL;
	/* Were a child to inherit it, its copy would answer for the parent's tokens. */
	if (!peer->chunks[chunk])
		peer->chunks[chunk] = usrc_pages_alloc(chunk_bytes(chunk), USRC_FORK_UNMAPPED);
	if (!peer->chunks[chunk])
		return NULL;
	record = record_at(peer, peer->nr_records);
	record->slot = peer->nr_records++;
	return record;
}

static struct record *record_alloc(struct usrcache_peer *peer)
{
	struct record *record;

	pthread_mutex_lock(&peer->lock);
	record = peer->free ?: record_new(peer);
	if (record)
		peer->free = record->next_free;
	pthread_mutex_unlock(&peer->lock);
	return record;
}

static void record_free(struct usrcache_peer *peer, struct record *record)
{
	pthread_mutex_lock(&peer->lock);
	record->next_free = peer->free;
	peer->free = record;
	pthread_mutex_unlock(&peer->lock);
}

static int check_export(uintptr_t addr, size_t len, unsigned int rights)
{
	if (rights & ~ALL_RIGHTS || !(rights & COPY_RIGHTS))
		return usrc_fail(-EINVAL, "The rights (%#x) are unknown or allow nothing: combine USRCACHE_PEER_READ, _WRITE and _MAP.",
				 rights);
	if (len && (!addr || addr + len < addr))
		return usrc_fail(-EINVAL, "The range is null or wraps: pass a real buffer.");
	if (len && rights & USRCACHE_PEER_MAP && (addr | len) % usrc_page_size())
		return usrc_fail(-EINVAL, "A mapping shows whole pages: with USRCACHE_PEER_MAP, align the address and the length to %zu bytes.",
				 usrc_page_size());
	return 0;
}

static int export_in_record(struct usrcache_peer *peer, const struct terms *terms,
			    union token *token)
{
	struct record *record = record_alloc(peer);
	int err;

	if (!record)
		return usrc_fail(-ENOMEM, "No memory for another export: revoke some.");
	record->terms = *terms;
	record->terms.token = (union token) {
		.format = transport_of(peer)->format,
		.slot = { record->slot, record->slot >> 8, record->slot >> 16 },
	};
	err = transport_of(peer)->export(peer, record);
	if (err) {
		memset(&record->terms, 0, sizeof(record->terms));
		record_free(peer, record);
		return err;
	}
	*token = record->terms.token;
	store_release(&record->exported, true);
	return 0;
}

int usrcache_peer_export(struct usrcache_peer *peer, void *addr, size_t len, unsigned int rights,
			 struct usrcache_token *token)
{
	struct terms terms = { .addr = (uintptr_t)addr, .len = len };
	union token made;
	int err;

	if (!peer || !token)
		return usrc_fail(-EINVAL, "The peer or the token is NULL: pass both.");
	if (rights & USRCACHE_PEER_MAP)
		rights |= USRCACHE_PEER_READ;
	err = check_export((uintptr_t)addr, len, rights);
	if (err)
		return err;
	if (!len) {
		*token = (struct usrcache_token) { { TOKEN_EMPTY } };
		return 0;
	}

	terms.rights = rights;
	err = NOT_GATED;
	if (transport_of(peer) == &usrc_kernel_transport && !(rights & ~COPY_RIGHTS))
		err = usrc_gated_export(peer, &terms, &made);
	if (err == NOT_GATED)
		err = export_in_record(peer, &terms, &made);
	if (!err)
		*token = made.public;
	return err;
}

static uint32_t slot_of(const union token *token)
{
	return token->slot[0] | token->slot[1] << 8 | token->slot[2] << 16;
}

/* Only one caller gets it. */
static struct record *record_claim(struct usrcache_peer *peer, const union token *token)
{
	uint32_t slot = slot_of(token);
	struct record *record = NULL;

	pthread_mutex_lock(&peer->lock);
	if (slot < peer->nr_records)
		record = record_at(peer, slot);
	if (record && load_acquire(&record->exported) &&
	    !memcmp(record->terms.token.public.bytes, token->public.bytes, sizeof(*token)))
		WRITE_ONCE(record->exported, false);
	else
		record = NULL;
	pthread_mutex_unlock(&peer->lock);
	return record;
}

int usrcache_peer_revoke(struct usrcache_peer *peer, const struct usrcache_token *token)
{
	struct record *record;
	union token ours;
	int err = usrc_peer_token_in(peer, token, &ours), gate;

	if (err || ours.format == TOKEN_EMPTY)
		return err;
	gate = slot_of(&ours) == GATED_SLOT ? usrc_gated_claim(peer, &ours) : -1;
	if (gate >= 0)
		return usrc_gated_revoke(peer, gate);
	record = record_claim(peer, &ours);
	if (!record && peer->original)
		return usrc_fail(-ESTALE, "This peer has no export with that token: revoke each once, through the peer that made it.");
	if (record) {
		err = transport_of(peer)->revoke(peer, record);
		record_free(peer, record);
	}
	return err;
}

void usrc_exports_destroy(struct usrcache_peer *peer)
{
	usrc_gated_destroy(peer);
	for (uint32_t slot = 0; slot < peer->nr_records; slot++)
		if (record_at(peer, slot)->exported)
			transport_of(peer)->revoke(peer, record_at(peer, slot));
	for (unsigned int chunk = 0; chunk < RECORD_CHUNKS; chunk++)
		usrc_pages_free(peer->chunks[chunk], chunk_bytes(chunk));
}
