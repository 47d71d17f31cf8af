# SPDX-License-Identifier: GPL-2.0-only
# The tests of libusrcache-path. They link it statically, to reach what it does not export.

FABRIC := selftests/path
# The mock stands in for the kernel at these calls.
MOCKED := open scandir calloc mmap munmap timerfd_create \
	$(addprefix umad_,open_port close_port register unregister get_mad set_pkey send recv poll) \
	$(addprefix ibv_,get_device_list free_device_list open_device close_device \
		get_async_event ack_async_event query_port alloc_pd)
MOCK_LIBS := $(MOCKED:%=-Wl,--wrap=%)
# These can be made to fail on the real device.
FALLIBLE := calloc mmap $(addprefix ibv_,alloc_pd reg_mr create_comp_channel \
	create_cq create_qp modify_qp create_ah)
FALLIBLE_LIBS := $(FALLIBLE:%=-Wl,--wrap=%)

$(O)/obj/$(FABRIC)/%.o: LOCAL_CFLAGS += $(call cflags_of,$(PATH_PACKAGES))

# $(call fabric_test,PROGRAM,SOURCES,LINKER_FLAGS)
define fabric_test
$(O)/path/$(1): $(call objects,$(2:%=$(FABRIC)/%.c)) $(call static,usrcache-path usrcache)
	@mkdir -p $$(@D)
	$$(LINK) -o $$@ $$(filter %.o,$$^) $$(filter %.a,$$^) $$($(3)) $(call libs_of,$(PATH_PACKAGES))

$(if $(filter LIBFUZZER,$(3)),,everything: $(O)/path/$(1))
endef

ON_MOCK := mock responder helpers
ON_ROCE := roce responder helpers
$(foreach t,arguments cache events replies threads,\
	$(eval $(call fabric_test,$(t)_test,$(t)_test $(ON_MOCK),MOCK_LIBS)))
# This one also runs the command's own code over the mock.
$(eval $(call fabric_test,hardware_test,hardware_test $(ON_MOCK),MOCK_LIBS))
$(O)/path/hardware_test: $(call objects,tools/path/path.c tools/common/options.c)
$(eval $(call fabric_test,ud_replies_test,replies_test $(ON_ROCE)))
$(eval $(call fabric_test,device_test,device_test fallible $(ON_ROCE),FALLIBLE_LIBS))
$(eval $(call fabric_test,opensm_test,opensm_test helpers))
$(eval $(call fabric_test,reply_fuzz,reply_fuzz fuzz_driver))
# With CC=clang and SANITIZE=fuzzer-no-link,address.
LIBFUZZER := -fsanitize=fuzzer
$(eval $(call fabric_test,reply_libfuzzer,reply_fuzz,LIBFUZZER))
