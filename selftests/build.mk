# SPDX-License-Identifier: GPL-2.0-only
# Each NAME_test.c here is a kselftest. They are put in $(KSELFTEST), in the
# layout of the kernel's runner, and need nothing else of ours: so copy it anywhere.

KSELFTEST := $(O)/kselftest
SELFTEST_NAMES := $(sort $(basename $(notdir $(wildcard selftests/*_test.c))))
SELFTESTS := $(addprefix $(KSELFTEST)/usrcache/,$(SELFTEST_NAMES))
SELFTEST_HELPERS := $(filter-out %_test.c,$(wildcard selftests/*.c)) examples/loopback.c \
	lib/tests/fake.c
SELFTEST_LIBS := $(O)/obj/selftests/helpers.a $(call static,usrcache-udreg usrcache-verbs usrcache)

$(O)/obj/selftests/%.o: LOCAL_CFLAGS += $(HARNESS_CFLAGS)

$(O)/obj/selftests/helpers.a: $(call objects,$(SELFTEST_HELPERS))
	rm -f $@
	$(AR) rcs $@ $^

$(SELFTESTS): LOCAL_LIBS = $(call libs_of,libibverbs liburing)
$(KSELFTEST)/usrcache/static_test: LOCAL_LIBS = -static $(call libs_of,liburing)

$(SELFTESTS): $(KSELFTEST)/usrcache/%: $(O)/obj/selftests/%.o $(SELFTEST_LIBS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LOCAL_LIBS)

.PHONY: selftests
selftests: $(SELFTESTS) $(call shared,usrcache)
	cp -R $(addprefix $(KSRC)/tools/testing/selftests/,run_kselftest.sh kselftest) $(KSELFTEST)
	cp $(O)/lib/libusrcache.so.1 $(KSELFTEST)/usrcache
	echo timeout=1800 >$(KSELFTEST)/usrcache/settings
	printf 'usrcache:%s\n' $(SELFTEST_NAMES) >$(KSELFTEST)/kselftest-list.txt

include selftests/soak/build.mk
