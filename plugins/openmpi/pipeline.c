// SPDX-License-Identifier: MIT
/*
 * Messages too long to pin. When the sender cannot register one, Open MPI can
 * have the receiver register a few pieces at a time, which the sender writes.
 * The sm transport starts that at 2 GiB and has no setting for it, so fit its
 * fields to the memlock limit.
 */
#include <string.h>
#include <sys/resource.h>

#include "smsc_usrcache.h"

#include <opal/mca/btl/base/base.h>

/* A message has four pieces in flight, so it takes a quarter of the limit. */
#define PIECES_IN_LIMIT 16
/* Each piece costs two control messages and two registrations. */
#define MIN_PIECE (64 << 10)

static size_t longest_whole = SIZE_MAX;

/* The sm transport, if it is laid out as our headers say. */
static mca_btl_base_module_t *find_sm(void)
{
	const mca_base_component_t ours = { MCA_BTL_BASE_VERSION_3_3_0 };
	mca_btl_base_selected_module_t *btl;

	OPAL_LIST_FOREACH(btl, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
		const mca_base_component_t *its = &btl->btl_component->btl_version;

		if (!strcmp(its->mca_component_name, "sm") &&
		    its->mca_type_major_version == ours.mca_type_major_version &&
		    its->mca_type_minor_version == ours.mca_type_minor_version &&
		    btl->btl_module->btl_registration_handle_size ==
		    smsc_module.registration_data_size)
			return btl->btl_module;
	}
	return NULL;
}

/* Call it once the transport has started, and before it has endpoints. */
void smsc_pipeline_setup(void)
{
	mca_btl_base_module_t *sm = find_sm();
	struct rlimit memlock;
	size_t piece;

	if (longest_whole != SIZE_MAX || !sm || getrlimit(RLIMIT_MEMLOCK, &memlock) ||
	    memlock.rlim_cur == RLIM_INFINITY)
		return;
	piece = memlock.rlim_cur / PIECES_IN_LIMIT;
	if (piece < MIN_PIECE)
		return;
	longest_whole = memlock.rlim_cur - piece;
	sm->btl_rdma_pipeline_frag_size = piece;
	sm->btl_min_rdma_pipeline_size = longest_whole;
	smsc_verbose(COMPONENT, "what exceeds %zu bytes and cannot be pinned goes in pieces of %zu",
		     longest_whole, piece);
}

/* Never true of a piece itself. */
bool smsc_pipeline_takes(size_t size)
{
	return size > longest_whole;
}
