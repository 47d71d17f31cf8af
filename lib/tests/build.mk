# SPDX-License-Identifier: MIT
# Each NAME_test.c is a program, linked statically with the other files here.
# They use the kselftest harness from the kernel source in KSRC.

HARNESS_CFLAGS = -Iselftests -isystem $(KSRC)/tools/testing/selftests \
	-Wno-unused-parameter -Wno-sign-compare -Wno-missing-prototypes -Wno-shadow
HOST_TESTS := $(patsubst lib/%.c,$(O)/%,$(wildcard lib/tests/*_test.c))
HOST_TEST_HELPERS := $(filter-out %_test.c,$(wildcard lib/tests/*.c))

$(O)/obj/lib/tests/%.o: LOCAL_CFLAGS += $(HARNESS_CFLAGS)

$(HOST_TESTS): $(O)/%: $(O)/obj/lib/%.o $(call objects,$(HOST_TEST_HELPERS)) \
		$(call static,usrcache)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group \
		-Wl,--wrap=usrc_pages_alloc,--wrap=usrc_pages_free $(LOCAL_LIBS)

$(O)/tests/barrier_test: LOCAL_LIBS = -Wl,--wrap=usrc_fence_threads

$(O)/tests/freelist_destroy_test: LOCAL_LIBS = -Wl,--wrap=usrc_freelist_finish_put,--wrap=usrc_pause

$(O)/tests/old_module_test: LOCAL_LIBS = -Wl,--wrap=syscall,--wrap=ioctl

$(O)/tests/unload_test: LOCAL_LIBS = -ldl
$(O)/tests/unload_test: $(O)/tests/unload_test.so $(O)/tests/unload_test.callbacks.so
$(O)/tests/unload_test.callbacks.so: $(call objects,lib/tests/plugin/callbacks.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $<
$(O)/tests/unload_test.so: $(call static,usrcache)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ -Wl,--whole-archive $< -Wl,--no-whole-archive

.PHONY: host-tests
host-tests: $(HOST_TESTS)
