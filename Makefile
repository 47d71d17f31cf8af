# SPDX-License-Identifier: MIT
#
#   make                the libraries, and the module if KDIR has kernel headers
#   make install        both of them; install-lib and install-module do one each
#   make install-config only the udev rule and modules-load entry, to go with DKMS
#   make uninstall      undoes them all
#
# Each part describes itself in a build.mk, in the terms of scripts/rules.mk.

VERSION := 1.1.0
DATE := 2026-12-30

O ?= build
KDIR ?= /lib/modules/$(shell uname -r)/build
KMOD_DIR ?= $(O)/kmod
KMOD_SOURCES := $(filter-out kmod/probes.h kmod/probes/%.h,$(wildcard Kbuild uapi/*/*.h kmod/*.[ch] kmod/*/*.[ch]))

prefix ?= /usr/local
bindir ?= $(prefix)/bin
libdir ?= $(prefix)/lib
libexecdir ?= $(prefix)/libexec
includedir ?= $(prefix)/include
mandir ?= $(prefix)/share/man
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
	$(MAKE) -C $(KDIR) M=$(abspath $(KMOD_DIR)) $(if $(WERROR),W=1 KCFLAGS=-Werror) modules

# Kbuild has its own idea of O, and of most other names.
MAKEOVERRIDES :=
unexport O CFLAGS

clean:
	rm -rf $(O)
