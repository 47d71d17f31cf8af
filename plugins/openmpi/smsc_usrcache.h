/* SPDX-License-Identifier: MIT */
/*
 * Open MPI's single-copy (smsc) framework over <usrcache/peer.h>.
 *
 * For each large message both ranks register their buffer, and one of them
 * sends the other its key. That one copies, and then both deregister. If a copy
 * fails, Open MPI sends the same bytes through shared memory instead.
 */
#ifndef SMSC_USRCACHE_H
#define SMSC_USRCACHE_H

#include <opal_config.h>
#include <opal/mca/smsc/base/base.h>
#include <opal/mca/smsc/smsc.h>
#include <opal/util/output.h>
#include <usrcache/peer.h>

#define smsc_verbose(level, format, ...)						\
	opal_output_verbose(MCA_BASE_VERBOSE_##level,					\
			    opal_smsc_base_framework.framework_output,			\
			    "smsc usrcache: " format, ##__VA_ARGS__)

/* component.c */
extern mca_smsc_component_t mca_smsc_usrcache_component;
extern struct usrcache_peer *smsc_peer;

/* endpoint.c */
int smsc_announce(void);
mca_smsc_endpoint_t *smsc_get_endpoint(opal_proc_t *proc);
void smsc_return_endpoint(mca_smsc_endpoint_t *endpoint);

/* pipeline.c */
void smsc_pipeline_setup(void);
bool smsc_pipeline_takes(size_t size);

/* region.c */
extern mca_smsc_module_t smsc_module;

#endif
