# SPDX-License-Identifier: MIT
# libxpmem.so.0. It has its own copy of the code that opens the device, and needs libc alone.
#
# "make install" puts it in a folder of its own, and "make install-xpmem" on the system's paths.
# The header is not in lib/include, and the template is not named *.pc.in, because "make uninstall"
# removes those by name, and a real XPMEM has files of the same names.

XPMEM := $(O)/lib/usrcache/xpmem/libxpmem.so.0
XPMEM_OBJECTS := $(call objects,$(wildcard plugins/xpmem/*.c))
XPMEM_DIR = $(libdir)/usrcache/xpmem
XPMEM_SYSTEM_FILES = "$(DESTDIR)$(libdir)/libxpmem.so" "$(DESTDIR)$(libdir)/libxpmem.so.0" \
	"$(DESTDIR)$(includedir)/xpmem.h" "$(DESTDIR)$(libdir)/pkgconfig/cray-xpmem.pc"

$(XPMEM): $(XPMEM_OBJECTS) $(OLD_GLIBC_OBJECTS) $(call static,usrcache) plugins/xpmem/symbols.map
	@mkdir -p $(@D)
	$(LINK_FOR_OLD_GLIBC) -Wl,-soname,$(@F),--version-script,$(filter %.map,$^),-z,nodelete \
		-o $@ $(filter-out %.map,$^)
	$(CHECK_FOR_OLD_GLIBC)
	ln -sf $(@F) $(@D)/libxpmem.so

lib: $(XPMEM)

# $(call install_xpmem,LIBDIR,INCLUDEDIR)
define install_xpmem
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(1)" $(XPMEM)
	ln -sf libxpmem.so.0 "$(DESTDIR)$(1)/libxpmem.so"
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(2)" plugins/xpmem/xpmem.h
	sed '1d; s|@libdir@|$(1)|; s|@includedir@|$(2)|' plugins/xpmem/pkgconfig.in | \
		$(INSTALL) -D -m 644 /dev/stdin "$(DESTDIR)$(1)/pkgconfig/cray-xpmem.pc"
endef

.PHONY: install-xpmem-private install-xpmem uninstall-xpmem
install-lib: install-xpmem-private
# With "include" and "lib" in it, the folder also serves as a prefix for --with-xpmem.
install-xpmem-private: $(XPMEM)
	$(call install_xpmem,$(XPMEM_DIR),$(XPMEM_DIR)/include)
	$(INSTALL) -d "$(DESTDIR)$(XPMEM_DIR)/lib"
	ln -sf ../libxpmem.so ../libxpmem.so.0 "$(DESTDIR)$(XPMEM_DIR)/lib"

# Each of our files has the word "usrcache" in it. One that has not is a real XPMEM's.
install-xpmem: $(XPMEM)
	@for file in $(XPMEM_SYSTEM_FILES); do [ ! -e "$$file" ] || grep -q usrcache "$$file" || \
		{ echo "$$file belongs to another XPMEM: remove that first." >&2; exit 1; }; done
	$(call install_xpmem,$(libdir),$(includedir))
	$(call refresh,ldconfig)

uninstall-lib: uninstall-xpmem
uninstall-xpmem:
	for file in $(XPMEM_SYSTEM_FILES); do ! grep -qs usrcache "$$file" || rm "$$file" || exit; done
	rm -rf "$(DESTDIR)$(XPMEM_DIR)"
	rmdir "$(DESTDIR)$(libdir)/usrcache" 2>/dev/null || true
