# SPDX-License-Identifier: MIT
#
#   make                the libraries, and the module if KDIR has kernel headers
#   make install        both of them; install-lib and install-module do one each
#   make install-config only the files for udev, systemd and container engines, to go with DKMS
#   make uninstall      undoes them all
#
# CONFIG_USRCACHE_SHARES=n or CONFIG_USRCACHE_GRANTS=n leaves parts of the module out: see Kbuild.
#
# Each part describes itself in a build.mk, in the terms of scripts/rules.mk.

VERSION := 1.2.0
DATE := 2027-01-01

O ?= build
KDIR ?= /lib/modules/$(shell uname -r)/build
KMOD_DIR ?= $(O)/kmod
KMOD_SOURCES := $(filter-out kmod/options.h kmod/probes.h kmod/probes/%.h,\
	$(wildcard Kbuild uapi/*/*.h kmod/*.[ch] kmod/*/*.[ch]))
KMOD_OPTIONS := $(foreach name,$(filter CONFIG_USRCACHE_%,$(.VARIABLES)),$(name)='$($(name))')
# Unless it is given options, an install keeps those of the build. Otherwise a plain
# "sudo make install" would put back the parts that were left out.
ifneq ($(filter install install-module,$(MAKECMDGOALS)),)
KMOD_OPTIONS := $(or $(KMOD_OPTIONS),$(shell cat $(KMOD_DIR)/last-options 2>/dev/null))
endif

prefix ?= /usr/local
bindir ?= $(prefix)/bin
libdir ?= $(prefix)/lib
libexecdir ?= $(prefix)/libexec
includedir ?= $(prefix)/include
datadir ?= $(prefix)/share
mandir ?= $(datadir)/man
modulefilesdir ?= $(datadir)/modulefiles
CFLAGS ?= -O2 -g

.PHONY: all everything lib module install install-lib uninstall uninstall-lib clean
all: lib
# For the linters: with the tests, examples and benchmarks.
everything: lib host-tests selftests

include scripts/rules.mk
include lib/build.mk $(filter-out lib/build.mk,$(sort $(wildcard lib/*/build.mk */build.mk)))

ifneq ($(wildcard $(KDIR)/Makefile),)
all: module
install: install-module
else
.PHONY: no-module
all install: no-module
no-module:
	@echo "Skipping the module: no kernel headers in $(KDIR). Set KDIR."
endif
install: install-lib
uninstall: uninstall-lib uninstall-module
install-lib uninstall:
	$(call refresh,ldconfig)

# In a copy, because Kbuild's clean deletes every object below M.
module:
	@mkdir -p $(KMOD_DIR)
	cp -pR --parents $(KMOD_SOURCES) $(KMOD_DIR)
	$(MAKE) -C $(KDIR) M=$(abspath $(KMOD_DIR)) $(if $(WERROR),W=1 KCFLAGS=-Werror) $(KMOD_OPTIONS) modules
	@echo $(KMOD_OPTIONS) >$(KMOD_DIR)/last-options

# Kbuild has its own idea of O, and of most other names.
MAKEOVERRIDES :=
unexport O CFLAGS

clean:
	rm -rf $(O)
