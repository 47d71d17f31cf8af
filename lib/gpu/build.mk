# SPDX-License-Identifier: MIT
# libusrcache-gpu. It declares what it needs of each driver itself, so it needs no toolkit.

$(eval $(call library,usrcache-gpu,lib/gpu,$(wildcard lib/gpu/*.c lib/elf/*.c),usrcache/gpu.h,usrcache))
$(call shared,usrcache-gpu): private LIBRARY_LIBS = -ldl
