# SPDX-License-Identifier: MIT
# libusrcache-guard.so. It has its own copy of the library, and needs libc alone.

GUARD := $(O)/lib/libusrcache-guard.so
GUARD_OBJECTS := $(call objects,$(wildcard plugins/guard/*.c plugins/report/*.c lib/elf/*.c))

# Links a library for LD_PRELOAD. With "now", no hook ever calls the dynamic linker.
LINK_PRELOADED = $(LINK) -shared -Wl,-soname,$(@F),--exclude-libs,ALL,-Bsymbolic-functions \
	-Wl,-z,nodelete,-z,defs,-z,now -o $@ $(filter-out %.map,$^) -ldl

$(GUARD_OBJECTS): LOCAL_CFLAGS += -fvisibility=hidden

$(GUARD): $(GUARD_OBJECTS) $(call static,usrcache)
	@mkdir -p $(@D)
	$(LINK_PRELOADED)

lib: $(GUARD)

.PHONY: install-guard
install-lib: install-guard
install-guard: $(GUARD)
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(libdir)" $<
