# SPDX-License-Identifier: MIT
# libusrcache, which needs libc alone.

CORE_SOURCES := $(wildcard $(patsubst %,lib/%/*.c,core watch cache freelist peer))
CORE_HEADERS := $(patsubst lib/include/%,%,$(wildcard \
	$(patsubst %,lib/include/usrcache/%.h,error version cache local memory freelist \
	freelist_local peer)))

$(eval $(call library,usrcache,lib,$(CORE_SOURCES),$(CORE_HEADERS)))

.PHONY: install-uapi
install-lib: install-uapi
install-uapi:
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(includedir)/linux" uapi/linux/usrcache.h

# By the source's names: a part that is skipped today may have been installed before.
uninstall-lib:
	rm -f "$(DESTDIR)$(libdir)"/libusrcache*.a "$(DESTDIR)$(libdir)"/libusrcache*.so* \
		$(foreach pc,$(call pc_of,lib lib/* plugins/*),"$(DESTDIR)$(libdir)/pkgconfig/$(pc)") \
		"$(DESTDIR)$(includedir)/linux/usrcache.h" "$(DESTDIR)$(bindir)/usrcache" \
		"$(DESTDIR)$(OPENMPI_COMPONENT_DIR)/$(notdir $(OPENMPI_COMPONENT))"
	cd lib/include && for h in *.h */*.h; do rm -f "$(DESTDIR)$(includedir)/$$h" || exit; done
	rmdir "$(DESTDIR)$(includedir)/usrcache" 2>/dev/null || true
