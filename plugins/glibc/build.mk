# SPDX-License-Identifier: MIT
# A preloaded library enters programs that bring their own glibc. So whichever glibc it is built
# against, it must need nothing that 2.17 lacks. Such a library links OLD_GLIBC_OBJECTS, by
# LINK_FOR_OLD_GLIBC, and then runs CHECK_FOR_OLD_GLIBC.

READELF ?= readelf

OLD_GLIBC_OBJECTS := $(call objects,$(wildcard plugins/glibc/*.c lib/elf/*.c))
$(OLD_GLIBC_OBJECTS): LOCAL_CFLAGS += -fvisibility=hidden

# $(call if_linker_takes,OPTION): the compiler's flag for that option, or nothing.
if_linker_takes = $(shell $(LINK) -shared -nostdlib -Wl,--fatal-warnings,$(1) -o /dev/null -xc /dev/null \
	2>/dev/null && echo -Wl,$(1))

# Packed relocations need glibc 2.36, a marked PLT too, and POWER's faster TLS call 2.22.
# Before 2.34, -pthread would load libpthread into every process.
LINK_FOR_OLD_GLIBC = $(filter-out -pthread,$(LINK)) -shared \
	$(foreach option,-znopack-relative-relocs -znomark-plt --no-tls-get-addr-optimize,\
		$(call if_linker_takes,$(option)))

# Another toolchain may bring in a name that we have not met. The library is still of use there.
CHECK_FOR_OLD_GLIBC = @LC_ALL=C $(READELF) -WV --dyn-syms $@ | \
	awk -v library=$(@F) -f plugins/glibc/too_new.awk >&2 $(if $(WERROR),,|| true)
