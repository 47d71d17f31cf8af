# SPDX-License-Identifier: GPL-2.0-only
#
#   make KSRC=DIR run_tests                  on a node that has the module loaded
#   make KSRC=DIR INSTALL_PATH=DIR install   for DIR/run_kselftest.sh
#
# KSRC is a Linux 6.12 source tree, for the harness and the runner.

O ?= ../build
out := $(abspath $(O))

ifeq ($(wildcard $(KSRC)/tools/testing/selftests/kselftest_harness.h),)
$(error Set KSRC to a kernel source tree, such as Debian's linux-source-6.12 unpacked)
endif

.PHONY: all run_tests install
all:
	$(MAKE) -C .. O=$(out) KSRC=$(abspath $(KSRC)) selftests

# The runner's own exit status says too little.
run_tests: all
	$(out)/kselftest/run_kselftest.sh 2>&1 | tee $(out)/kselftest.log
	@grep -q '^ok ' $(out)/kselftest.log && ! grep -E '^(# )?not ok ' $(out)/kselftest.log

install: all
	$(if $(INSTALL_PATH),,$(error Set INSTALL_PATH))
	mkdir -p $(INSTALL_PATH)
	cp -R $(out)/kselftest/. $(INSTALL_PATH)
