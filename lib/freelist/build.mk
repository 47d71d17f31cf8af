# SPDX-License-Identifier: MIT
# The free list's examples and benchmark. lib/build.mk builds the list itself.

ifneq ($(call have,libibverbs),)
$(foreach name,freelist freelist_huge,$(eval $(call program,examples/$(name), \
	examples/$(name).c examples/loopback.c,usrcache-verbs usrcache,libibverbs)))
endif

# Open MPI has no pkg-config name for OPAL, whose lock-free list wants cmpxchg16b.
ifneq ($(call have,ompi-c ucx-ucs),)
$(eval $(call program,bench/freelist,bench/freelist.c bench/measure.c,usrcache,ompi-c ucx-ucs))
$(O)/bench/freelist: LOCAL_LIBS += -lopen-pal
$(O)/obj/bench/freelist.o: LOCAL_CFLAGS += $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),-mcx16)
endif
