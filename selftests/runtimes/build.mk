# SPDX-License-Identifier: GPL-2.0-only
# Programs for "./run test-runtimes" and "./run bench". They link nothing of usrcache.
# Each is built once, against the system's runtime, and runs with newer ones as well.

SENDER := $(patsubst %,selftests/runtimes/%.c,sender patterns replaced lifetimes) \
	selftests/helpers/memory.c selftests/helpers/util.c
SEND_BENCH := bench/send.c bench/measure.c selftests/helpers/util.c

$(O)/obj/bench/send.o: LOCAL_CFLAGS += -Iselftests

# $(eval $(call runtime_programs,PACKAGE)): the sender, the same as a library, and the benchmark.
define runtime_programs
ifneq ($(call have,$(1) liburing),)
$(call program,runtimes/$(1),$(SENDER) selftests/runtimes/$(1).c,,$(1) liburing)
$(call program,runtimes/$(1).so,$(SENDER) selftests/runtimes/$(1).c,,$(1) liburing)
$(O)/runtimes/$(1).so: LOCAL_LIBS = -shared
$(call program,bench/send_$(1),$(SEND_BENCH) selftests/runtimes/$(1).c,,$(1))
endif
endef

$(eval $(call runtime_programs,ucx))
$(eval $(call runtime_programs,libfabric))
$(eval $(call program,runtimes/loader,selftests/runtimes/loader.c))
$(O)/runtimes/loader: LOCAL_LIBS = -ldl

ifneq ($(call have,ucx),)
$(eval $(call program,runtimes/ucx_abort,selftests/runtimes/ucx_abort.c selftests/runtimes/ucx.c \
	selftests/helpers/util.c,,ucx))
$(foreach name,load_race load_race.so,\
	$(eval $(call program,runtimes/$(name),selftests/runtimes/load_race.c selftests/helpers/util.c,,ucx)))
$(O)/runtimes/load_race: LOCAL_LIBS = -ldl
$(O)/runtimes/load_race.so: LOCAL_LIBS = -shared
endif

# The same benchmark, with libfabric's cache under our monitor.
ifneq ($(call have,'libfabric >= 1.17'),)
$(eval $(call program,bench/send_monitor,$(SEND_BENCH) bench/send_monitor.c \
	selftests/runtimes/libfabric.c,usrcache-fabric usrcache,libfabric))

$(O)/runtimes/libfabric-standin.so: $(call objects,selftests/runtimes/libfabric_standin.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -o $@ $^

$(eval $(call program,runtimes/slingshot,selftests/runtimes/slingshot.c))
$(O)/runtimes/slingshot: $(O)/runtimes/libfabric-standin.so
$(O)/runtimes/slingshot: private LOCAL_LIBS = -Wl,-rpath,'$$ORIGIN'
endif

ifneq ($(call have,ompi-c liburing),)
$(eval $(call program,runtimes/openmpi,$(SENDER) selftests/runtimes/mpi.c,,ompi-c liburing))
$(eval $(call program,runtimes/openmpi-pg,$(SENDER) selftests/runtimes/mpi.c,,ompi-c liburing))
$(O)/runtimes/openmpi-pg: LOCAL_LIBS = -pg
endif

# Debian's Open MPI 4.1 has its internal headers.
ifneq ($(call have,'ompi-c < 5' libfabric liburing),)
GRDMA := selftests/runtimes/grdma.c selftests/runtimes/libfabric.c

$(eval $(call program,runtimes/grdma,$(SENDER) $(GRDMA),,ompi-c libfabric liburing))
$(eval $(call program,bench/send_grdma,$(SEND_BENCH) $(GRDMA),,ompi-c libfabric))
$(O)/runtimes/grdma $(O)/bench/send_grdma: LOCAL_LIBS = -lopen-pal -lmca_common_ofi
endif

ifneq ($(call have,ompi-c),)
$(eval $(call program,examples/mpi_stale,examples/mpi_stale.c,,ompi-c))
endif

# $(eval $(call mpich_sender,NAME,PREFIX)): for MPICH, or one of its family.
define mpich_sender
$(O)/runtimes/$(1): $(call objects,$(SENDER)) selftests/runtimes/mpi.c
	@mkdir -p $$(@D)
	$$(COMPILE) -Iselftests -isystem $(2)/include -o $$@ $$^ -L$(2)/lib -Wl,-rpath,$(2)/lib \
		-Wl,--allow-shlib-undefined -lmpi $(call libs_of,liburing)
endef

$(if $(MPICH_PREFIX),$(eval $(call mpich_sender,mpich,$(MPICH_PREFIX))))
$(if $(MVAPICH_PREFIX),$(eval $(call mpich_sender,mvapich,$(MVAPICH_PREFIX))))
