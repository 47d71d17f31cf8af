# SPDX-License-Identifier: GPL-2.0-only
# A copy of usrcache-evidence for the tests, in which EVIDENCE_FAULT makes things go wrong.

EVIDENCE_WRAPPED := usrcache_verbs_create usrcache_peer_read usrcache_peer_attach madvise \
	ibv_get_device_list ibv_open_device ibv_query_device ibv_create_qp ibv_modify_qp \
	ibv_query_pkey _ibv_query_gid_ex

$(eval $(call program,evidence/faulty,$(EVIDENCE_SOURCES) $(wildcard selftests/evidence/*.c),\
	usrcache-verbs usrcache,libibverbs,static))
$(O)/evidence/faulty: private LOCAL_LIBS = $(EVIDENCE_WRAPPED:%=-Wl,--wrap=%)
