# SPDX-License-Identifier: MIT
# libusrcache, which needs libc alone.

CORE_SOURCES := $(wildcard $(patsubst %,lib/%/*.c,core monitor cache freelist peer))
CORE_HEADERS := $(patsubst lib/include/%,%,$(wildcard \
	$(patsubst %,lib/include/usrcache/%.h,error cache freelist peer)))

$(eval $(call library,usrcache,lib,$(CORE_SOURCES),$(CORE_HEADERS)))
