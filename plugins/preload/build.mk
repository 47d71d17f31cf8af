# SPDX-License-Identifier: MIT
# libusrcache-preload.so: all of libusrcache-guard.so, and the cache of "usrcache run --cache".

PRELOAD := $(O)/lib/libusrcache-preload.so

ifneq ($(call have,libibverbs),)
PRELOAD_OBJECTS := $(call objects,$(wildcard plugins/preload/*.c))

$(PRELOAD_OBJECTS): LOCAL_CFLAGS += -fvisibility=hidden $(call cflags_of,libibverbs)

# Before glibc 2.34, it cannot do without libdl and libpthread.
$(PRELOAD): $(PRELOAD_OBJECTS) $(GUARD_OBJECTS) $(OLD_GLIBC_OBJECTS) $(call objects,lib/verbs/adapter.c) \
		$(call static,usrcache) plugins/preload/symbols.map
	@mkdir -p $(@D)
	$(LINK_PRELOADED) -Wl,--version-script,$(filter %.map,$^) \
		-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0
	$(CHECK_FOR_OLD_GLIBC)

lib: $(PRELOAD)

.PHONY: install-preload
install-lib: install-preload
install-preload: $(PRELOAD)
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(libdir)" $<

-include selftests/preload/build.mk
else
$(eval $(call skip,libusrcache-preload,libibverbs))
endif
