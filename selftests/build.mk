# SPDX-License-Identifier: GPL-2.0-only
# Each NAME_test.c in these folders is a kselftest. They are put in $(KSELFTEST), in
# the layout of the kernel's runner, and need nothing else of ours: so copy it anywhere.

KSELFTEST := $(O)/kselftest
SELFTEST_SOURCES := $(wildcard $(patsubst %,selftests/%/*.c,module cache peer udreg xpmem helpers))
SELFTEST_MAINS := $(filter %_test.c,$(SELFTEST_SOURCES))
SELFTEST_NAMES := $(sort $(basename $(notdir $(SELFTEST_MAINS))))
SELFTESTS := $(addprefix $(KSELFTEST)/usrcache/,$(SELFTEST_NAMES))
SELFTEST_HELPERS := $(filter-out %_test.c,$(SELFTEST_SOURCES)) examples/loopback.c lib/tests/fake.c \
	lib/tests/fake_gpu.c
SELFTEST_LIBS := $(O)/obj/selftests/helpers.a $(call static,usrcache-udreg usrcache-verbs usrcache)

$(O)/obj/selftests/%.o: LOCAL_CFLAGS += $(HARNESS_CFLAGS)

$(O)/obj/selftests/helpers.a: $(call objects,$(SELFTEST_HELPERS))
	rm -f $@
	$(AR) rcs $@ $^

$(SELFTESTS): LOCAL_LIBS = $(call libs_of,libibverbs liburing)
$(KSELFTEST)/usrcache/static_link_test: LOCAL_LIBS = -static $(call libs_of,liburing)
$(KSELFTEST)/usrcache/local_test: LOCAL_LIBS += -Wl,--wrap=usrc_fence_threads
$(KSELFTEST)/usrcache/device_memory_test: LOCAL_LIBS += \
	-Wl,--wrap=ibv_reg_dmabuf_mr,--wrap=ibv_dofork_range

$(foreach main,$(SELFTEST_MAINS),\
	$(eval $(KSELFTEST)/usrcache/$(basename $(notdir $(main))): $(call objects,$(main))))

$(filter $(KSELFTEST)/usrcache/xpmem_%,$(SELFTESTS)): $(XPMEM_OBJECTS)

$(SELFTESTS): $(SELFTEST_LIBS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LOCAL_LIBS)

.PHONY: selftests
selftests: $(SELFTESTS) $(call shared,usrcache)
	cp -R $(addprefix $(KSRC)/tools/testing/selftests/,run_kselftest.sh kselftest) $(KSELFTEST)
	cp $(O)/lib/libusrcache.so.1 $(KSELFTEST)/usrcache
	echo timeout=1800 >$(KSELFTEST)/usrcache/settings
	printf 'usrcache:%s\n' $(SELFTEST_NAMES) >$(KSELFTEST)/kselftest-list.txt

# The module that the guest loads for share_notifier_test and share_gpu_driver_test.
DRIVER_DIR ?= $(O)/driver

.PHONY: other-driver
other-driver:
	@mkdir -p $(DRIVER_DIR)
	cp -p $(addprefix selftests/driver/,Kbuild other_driver.c other_driver.h) $(DRIVER_DIR)
	$(MAKE) -C $(KDIR) M=$(abspath $(DRIVER_DIR)) $(if $(WERROR),W=1 KCFLAGS=-Werror) modules

include selftests/soak/build.mk
include selftests/runtimes/build.mk
include selftests/gpu/build.mk
include selftests/glibc/build.mk
