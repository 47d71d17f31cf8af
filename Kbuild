# SPDX-License-Identifier: GPL-2.0-only

obj-m := usrcache.o
usrcache-y := $(addprefix kmod/,account.o context.o copy.o events.o grant.o main.o pages.o \
	stats.o watch.o window.o)

ccflags-y := -I$(src)/uapi -I$(src)/kmod -I$(obj)/kmod

# Vendors backport, so a version number says little. Each kmod/probes/name.c
# that compiles against this kernel defines HAVE_NAME for kmod/compat.h.
usrcache-probes := $(wildcard $(src)/kmod/probes/*.c)

quiet_cmd_probe = PROBE   $@
      cmd_probe = mkdir -p $(@D); for probe in $(usrcache-probes); do \
	if $(CC) $(c_flags) -fsyntax-only $$probe 2>/dev/null; then \
		echo "$(pound)define HAVE_$$(basename $$probe .c | tr a-z A-Z)"; \
	fi; done >$@

$(obj)/kmod/probes.h: $(usrcache-probes) $(objtree)/Module.symvers FORCE
	$(call if_changed,probe)

$(addprefix $(obj)/,$(usrcache-y)): $(obj)/kmod/probes.h
targets += kmod/probes.h
clean-files += kmod/probes.h
