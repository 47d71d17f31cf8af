# SPDX-License-Identifier: GPL-2.0-only
# The tests of libusrcache-fabric. They link it statically, to reach what it does not export.

LIBFABRIC_TESTS := $(patsubst selftests/%.c,$(O)/%,$(wildcard selftests/libfabric/*_test.c))

$(O)/obj/selftests/libfabric/%.o: LOCAL_CFLAGS += $(call cflags_of,libfabric)
$(O)/libfabric/install_test: LOCAL_LIBS = -Wl,--wrap=fi_version,--wrap=fi_getinfo

$(LIBFABRIC_TESTS): $(O)/%: $(O)/obj/selftests/%.o \
		$(call objects,selftests/libfabric/rig.c selftests/helpers/util.c) \
		$(call static,usrcache-fabric usrcache)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(call libs_of,libfabric) $(LOCAL_LIBS)

.PHONY: libfabric-tests
everything libfabric-tests: $(LIBFABRIC_TESTS) $(O)/examples/libfabric
