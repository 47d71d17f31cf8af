# SPDX-License-Identifier: GPL-2.0-only
# gpu_test, which needs nothing but a compiler and uses libibverbs if that is there, and the
# stand-in drivers.

GPU_TEST_SOURCES := $(filter-out %/device_verbs.c,$(wildcard selftests/gpu/*.c))

ifneq ($(call have,libibverbs),)
$(eval $(call program,gpu/gpu_test,$(GPU_TEST_SOURCES) selftests/gpu/device_verbs.c \
	examples/loopback.c,usrcache-gpu usrcache-verbs usrcache,libibverbs))
else
$(eval $(call program,gpu/gpu_test,$(GPU_TEST_SOURCES),usrcache-gpu usrcache))
endif
# The plugin's constructor looks for a function of the program's.
$(O)/gpu/gpu_test: LOCAL_LIBS = -ldl -rdynamic
$(O)/gpu/gpu_test: | $(O)/gpu/plugin.so $(O)/gpu/permanent.so

# Each has a copy of both libraries to itself.
$(O)/gpu/permanent.so: private LOCAL_LIBS = -Wl,-z,nodelete
$(O)/gpu/plugin.so: private LOCAL_LIBS =
$(O)/gpu/plugin.so $(O)/gpu/permanent.so: $(call objects,selftests/gpu/plugin/plugin.c) \
		$(call static,usrcache-gpu usrcache)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL -o $@ $^ $(LOCAL_LIBS) -ldl

# $(eval $(call standin,SONAME,PREFIX,AGE)): from the files in standin/ that begin with PREFIX.
# An AGE that has a version script there lacks some calls.
define standin
$(O)/gpu/$(3)/$(1): $(call objects,$(wildcard selftests/gpu/standin/$(2)*.c) \
		selftests/gpu/standin/memory.c) $(wildcard selftests/gpu/standin/$(3).map)
	@mkdir -p $$(@D)
	$$(LINK) -shared -Wl,-soname,$(1),-Bsymbolic,-z,lazy -o $$@ $$(filter %.o,$$^) \
		$$(addprefix -Wl$$(comma)--version-script$$(comma),$$(filter %.map,$$^))

everything gpu-tests: $(O)/gpu/$(3)/$(1)
endef

$(foreach age,new old too-old,\
	$(eval $(call standin,libcuda.so.1,cuda,$(age)))\
	$(eval $(call standin,libhsa-runtime64.so.1,hsa,$(age)))\
	$(eval $(call standin,libze_loader.so.1,level_zero,$(age))))

.PHONY: gpu-tests
gpu-tests: $(O)/gpu/gpu_test
