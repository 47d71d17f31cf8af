# SPDX-License-Identifier: MIT

$(foreach name,hit_usrcache hit_local hit_table hit_tail device_hit,\
	$(eval $(call program,bench/$(name),bench/$(name).c bench/measure.c,usrcache)))
$(eval $(call program,bench/cost,bench/cost.c bench/measure.c examples/loopback.c,usrcache-verbs usrcache,libibverbs))
$(eval $(call program,bench/pool,bench/pool.c bench/measure.c examples/loopback.c,usrcache-verbs usrcache,libibverbs))
$(eval $(call program,bench/peer,bench/peer.c bench/measure.c,usrcache))
SHARE_BENCH := bench/share_common.c bench/measure.c
$(eval $(call program,bench/share,bench/share.c $(SHARE_BENCH),usrcache))
$(foreach name,share_pass share_scale,$(eval $(call program,bench/$(name),bench/$(name).c $(SHARE_BENCH))))
$(addprefix $(O)/bench/,share share_pass share_scale): LOCAL_LIBS = -ldl
$(eval $(call program,bench/served,bench/served.c bench/measure.c examples/loopback.c,,libibverbs))
$(eval $(call program,bench/start,bench/start.c bench/measure.c))
WORKLOAD := bench/workload.c bench/workload_device.c bench/measure.c examples/loopback.c
$(eval $(call program,bench/workload_usrcache,bench/workload_usrcache.c $(WORKLOAD),usrcache-verbs usrcache,libibverbs))
$(eval $(call program,bench/workload_none,bench/workload_none.c $(WORKLOAD),,libibverbs))

# The system's UCX, or the one in UCX_PREFIX.
ifneq ($(wildcard $(or $(UCX_PREFIX),/usr)/include/ucs/memory/rcache.h),)
UCX_BENCHES := hit_ucx hit_ucx_inline hit_ucx_unlocked
$(foreach name,$(UCX_BENCHES),$(eval $(call program,bench/$(name),bench/$(name).c bench/measure.c)))
$(eval $(call program,bench/workload_ucx,bench/workload_ucx.c $(WORKLOAD),,libibverbs))
UCX_BENCHES += workload_ucx
$(UCX_BENCHES:%=$(O)/obj/bench/%.o): LOCAL_CFLAGS += -Wno-unused-parameter \
	$(UCX_PREFIX:%=-isystem %/include)
$(UCX_BENCHES:%=$(O)/bench/%): LOCAL_LIBS = \
	$(foreach p,$(UCX_PREFIX),-L$p/lib -Wl$(comma)-rpath$(comma)$p/lib) -lucs -lucm
endif

# The program exports its hooks. Without -fno-builtin, the one for memcpy() could be made to call itself.
ifneq ($(MVAPICH_PREFIX),)
$(O)/obj/bench/share_mpi.o: LOCAL_CFLAGS += -isystem $(MVAPICH_PREFIX)/include
$(O)/obj/bench/share_mpi_hooks.o: LOCAL_CFLAGS += -fno-builtin
$(eval $(call program,bench/share_mpi,bench/share_mpi.c bench/share_mpi_hooks.c $(SHARE_BENCH)))
$(O)/bench/share_mpi: LOCAL_LIBS = -rdynamic -L$(MVAPICH_PREFIX)/lib -Wl,-rpath,$(MVAPICH_PREFIX)/lib \
	-Wl,--allow-shlib-undefined -lmpi -ldl
endif
