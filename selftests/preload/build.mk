# SPDX-License-Identifier: GPL-2.0-only
# The tests of libusrcache-preload.so. They are linked to nothing of ours, and run under it.

PRELOAD_TEST_HELPERS := selftests/preload/counts.c selftests/helpers/util.c

$(eval $(call program,preload/verbs_test,selftests/preload/verbs_test.c examples/loopback.c \
	$(PRELOAD_TEST_HELPERS),,libibverbs))
$(foreach name,give_way_test releaser_test,$(eval $(call program,preload/$(name), \
	selftests/preload/$(name).c selftests/preload/job.c selftests/cache/busy_heap.c \
	examples/loopback.c $(PRELOAD_TEST_HELPERS),,libibverbs)))
$(eval $(call program,preload/loading_test,selftests/preload/loading_test.c $(PRELOAD_TEST_HELPERS)))
$(O)/preload/loading_test: LOCAL_LIBS = -ldl

$(O)/preload/plugin.so: $(call objects,selftests/preload/plugin.c examples/loopback.c)
$(O)/preload/rereg.so: $(call objects,selftests/preload/rereg.c)
$(O)/preload/qedr.so: $(call objects,selftests/preload/qedr.c)
$(O)/preload/large_file.so: $(call objects,selftests/preload/large_file.c)
$(addprefix $(O)/preload/,plugin.so rereg.so qedr.so large_file.so):
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(call libs_of,libibverbs) -ldl

# The preload library looks for libusrcache-gpu beside itself, so a copy goes with the stand-in.
GPU_STANDIN := $(O)/preload/gpu/libusrcache-gpu.so.1

$(eval $(call program,preload/gpu_test,selftests/preload/gpu_test.c examples/loopback.c \
	lib/tests/fake_gpu.c $(PRELOAD_TEST_HELPERS),,libibverbs))
$(O)/preload/gpu_test: LOCAL_LIBS = -ldl

$(GPU_STANDIN): $(call objects,selftests/preload/gpu_standin.c lib/tests/fake_gpu.c) $(PRELOAD)
	@mkdir -p $(@D)
	cp $(PRELOAD) $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -o $@ $(filter %.o,$^)

.PHONY: preload-tests
everything preload-tests: $(PRELOAD) $(GPU_STANDIN) \
	$(addprefix $(O)/preload/,verbs_test give_way_test releaser_test loading_test gpu_test \
		plugin.so rereg.so qedr.so large_file.so)

# Not part of everything, since a cross compiler may lack the sanitizer.
$(O)/preload/sanitized: $(call objects,selftests/preload/sanitized.c selftests/preload/job.c \
		examples/loopback.c selftests/helpers/util.c)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=thread -o $@ $^ $(call libs_of,libibverbs)

preload-tests: $(O)/preload/sanitized

include selftests/differential/build.mk
