# SPDX-License-Identifier: MIT
# Installing the module (built, or as source for DKMS), the node's configuration,
# the CMake package, the module file and the alert rules.

# udev and systemd read no other prefix.
systemdir ?= $(if $(filter /usr /usr/local,$(prefix)),$(prefix)/lib,/etc)
UDEV_RULE = "$(DESTDIR)$(systemdir)/udev/rules.d/70-usrcache.rules"
MODULES_LOAD = "$(DESTDIR)$(systemdir)/modules-load.d/usrcache.conf"
TMPFILES = "$(DESTDIR)$(systemdir)/tmpfiles.d/usrcache.conf"
SPOOL := /var/spool/usrcache
# Container engines read no other lasting folder. The description gives no device numbers, so
# the engine looks them up for each container. Its cdiVersion is the oldest that CDI supports,
# since an engine refuses any that is newer than its own.
CDI_DIR = "$(DESTDIR)/etc/cdi"
DKMS_SOURCE = "$(DESTDIR)/usr/src/usrcache-$(VERSION)"

# Not "make kernelrelease", which in some distributions' headers differs from uname.
KERNEL_RELEASE = $(or $(shell cut -d'"' -f2 $(KDIR)/include/generated/utsrelease.h 2>/dev/null), \
	$(shell uname -r))
# Not "updates", where some distributions' DKMS keeps its own copy.
MODULE_FOLDER := updates/usrcache
INSTALLED_MODULE = "$(DESTDIR)/lib/modules/$(KERNEL_RELEASE)/$(MODULE_FOLDER)"

.PHONY: install-module install-config install-dkms uninstall-module
install-module: module install-config
	$(MAKE) -C $(KDIR) M=$(abspath $(KMOD_DIR)) INSTALL_MOD_PATH="$(abspath $(DESTDIR))" \
		INSTALL_MOD_DIR=$(MODULE_FOLDER) DEPMOD=true modules_install
	$(call refresh,depmod $(KERNEL_RELEASE))

install-config:
	$(INSTALL) -D -m 644 packaging/70-usrcache.rules $(UDEV_RULE)
	$(INSTALL) -D -m 644 packaging/modules-load.conf $(MODULES_LOAD)
	$(INSTALL) -D -m 644 packaging/cdi.json $(CDI_DIR)/usrcache.json
	$(INSTALL) -D -m 644 packaging/tmpfiles.conf $(TMPFILES)
	$(INSTALL) -d -m 1777 "$(DESTDIR)$(SPOOL)"

# For packages, whose scripts then call dkms.
install-dkms: install-config
	for file in dkms.conf $(KMOD_SOURCES); do \
		$(INSTALL) -D -m 644 $$file $(DKMS_SOURCE)/$$file || exit; done

# A user who empties a private prefix may not remove the node's CDI description. Reports stay.
uninstall-module:
	rm -f $(UDEV_RULE) $(MODULES_LOAD) $(TMPFILES)
	[ ! -w $(CDI_DIR) ] || rm -f $(CDI_DIR)/usrcache.json
	rmdir "$(DESTDIR)$(SPOOL)" 2>/dev/null || true
	if [ -d $(INSTALLED_MODULE) ]; then rm -r $(INSTALLED_MODULE) && \
		$(or $(call refresh,depmod $(KERNEL_RELEASE)),true); fi

CMAKE_PACKAGE = "$(DESTDIR)$(libdir)/cmake/usrcache"

.PHONY: install-cmake uninstall-cmake
install-lib: install-cmake
install-cmake:
	for file in usrcache-config.cmake usrcache-config-version.cmake; do \
		sed -e 's|@version@|$(VERSION)|; s|@libdir@|$(libdir)|' \
			-e "s|@lib_to_include@|$$(realpath -ms --relative-to="$(libdir)" "$(includedir)")|" \
			packaging/cmake/$$file.in | \
			$(INSTALL) -D -m 644 /dev/stdin $(CMAKE_PACKAGE)/$$file || exit; done

uninstall-lib: uninstall-cmake
uninstall-cmake:
	rm -rf $(CMAKE_PACKAGE)

MODULEFILES = "$(DESTDIR)$(modulefilesdir)/usrcache"
DATA = "$(DESTDIR)$(datadir)/usrcache"

.PHONY: install-site uninstall-site
install-lib: install-site
install-site:
	sed -e 's|@prefix@|$(prefix)|; s|@bindir@|$(bindir)|; s|@libdir@|$(libdir)|' \
		-e 's|@mandir@|$(mandir)|' packaging/modulefile.in | \
		$(INSTALL) -D -m 644 /dev/stdin $(MODULEFILES)/$(VERSION)
	$(INSTALL) -D -m 644 -t $(DATA) packaging/prometheus/alerts.yml

# Other releases may have their module files in the same folder.
uninstall-lib: uninstall-site
uninstall-site:
	rm -f $(MODULEFILES)/$(VERSION) $(DATA)/alerts.yml
	rmdir $(MODULEFILES) $(DATA) 2>/dev/null || true
