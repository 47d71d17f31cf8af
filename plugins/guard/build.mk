# SPDX-License-Identifier: MIT
# libusrcache-guard.so. It has its own copy of the library, and needs libc alone.

GUARD := $(O)/lib/libusrcache-guard.so
GUARD_OBJECTS := $(call objects,$(wildcard plugins/guard/*.c plugins/report/*.c))

# Links a library for LD_PRELOAD. With "now", no hook ever calls the dynamic linker.
LINK_PRELOADED = $(LINK_FOR_OLD_GLIBC) -Wl,-soname,$(@F),--exclude-libs,ALL,-Bsymbolic-functions \
	-Wl,-z,nodelete,-z,defs,-z,now -o $@ $(filter-out %.map,$^)

$(GUARD_OBJECTS): LOCAL_CFLAGS += -fvisibility=hidden

$(GUARD): $(GUARD_OBJECTS) $(OLD_GLIBC_OBJECTS) $(call static,usrcache)
	@mkdir -p $(@D)
	$(LINK_PRELOADED)
	$(CHECK_FOR_OLD_GLIBC)

lib: $(GUARD)

.PHONY: install-guard
install-lib: install-guard
install-guard: $(GUARD)
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(libdir)" $<
