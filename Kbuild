# SPDX-License-Identifier: GPL-2.0-only

obj-m := usrcache.o
usrcache-y := $(addprefix kmod/,file.o main.o)
usrcache-y += $(addprefix kmod/core/,charge.o context.o space.o stats.o)
usrcache-y += $(addprefix kmod/watch/,compare.o lifetime.o pages.o read.o watch.o)
usrcache-y += $(addprefix kmod/grant/,copy.o entries.o gate.o gated.o grant.o window.o window_set.o)
usrcache-y += $(addprefix kmod/share/,anchor.o attachment.o batch.o chunk.o detach.o fault.o \
	lookup.o mirror.o notifier.o page_tables.o placement.o reaper.o share.o sharing.o)

ccflags-y := -I$(src)/uapi -I$(src)/kmod -I$(obj)/kmod
# Without this, RHEL 8 gives MMU notifiers the callbacks of its first release.
ccflags-y += -DRH_MMU_NOTIFIER_V2

# Vendors backport, so a version number says little. Each kmod/probes/name.c
# that compiles against this kernel defines HAVE_NAME for kmod/compat.h.
#
# A probe can fail for other reasons than the one that it asks about. So "no"
# needs proof too: with OLD defined, it must compile in the form that compat.h
# falls back on. Warnings decide nothing, but for those that mean a wrong call.
usrcache-probes := $(patsubst $(src)/%.c,%.h,$(wildcard $(src)/kmod/probes/*.c))
$(if $(usrcache-probes),,$(error $(src)/kmod/probes is missing))

usrcache-try = $(CC) $(filter-out -w -Werror%,$(c_flags)) -Werror=implicit-function-declaration \
	-Werror=incompatible-pointer-types -Werror=int-conversion -fsyntax-only $<

# The command names the kernel, so that the answers for another are not reused.
quiet_cmd_probe = PROBE   $@
      cmd_probe = : $(realpath $(objtree)) $(KERNELRELEASE); \
	if errors=$$($(usrcache-try) 2>&1); then \
		echo "$(pound)define HAVE_$$(echo $* | tr a-z A-Z)"; \
	elif ! $(usrcache-try) -DOLD; then \
		printf '%s\n' "$$errors" "$<: neither form compiles on this kernel" >&2; \
		exit 1; \
	fi >$@

$(obj)/kmod/probes/%.h: $(src)/kmod/probes/%.c FORCE
	$(call if_changed_dep,probe)

# A probe named need_*.c asks for something that has no fallback, and names it after
# "Needed:". These go first, so that an old kernel gets one sentence and no other errors.
usrcache-needs := $(addprefix $(obj)/,$(filter kmod/probes/need_%,$(usrcache-probes)))
usrcache-others := $(filter-out $(usrcache-needs),$(addprefix $(obj)/,$(usrcache-probes)))

$(usrcache-others): | $(obj)/kmod/probes/needs_met
$(obj)/kmod/probes/needs_met: $(usrcache-needs)
	@missing=$$(for answer in $(notdir $(basename $^)); do \
		[ -s $(@D)/$$answer.h ] || \
			sed -n 's|^/\* Needed: \(.*\) \*/$$|\1,|p' $(src)/kmod/probes/$$answer.c; \
	done); \
	if [ -n "$$missing" ]; then \
		echo "usrcache: kernel $(KERNELRELEASE) lacks" $$missing \
			"and the oldest kernels supported are Linux 5.10 and RHEL 8.6." >&2; \
		exit 1; \
	fi
	@touch $@

# The compiler cannot tell whether a symbol is exported. Each of these that the kernel's
# Module.symvers lists defines EXPORTS_NAME.
usrcache-exports := mmput_async shmem_aops shmem_mapping

quiet_cmd_answers = GEN     $@
      cmd_answers = { cat $(filter %.h,$^); \
	for name in $(usrcache-exports); do \
		! grep -qsw $$name $(objtree)/Module.symvers || \
			echo "$(pound)define EXPORTS_$$(echo $$name | tr a-z A-Z)"; \
	done; } >$@

$(obj)/kmod/probes.h: $(usrcache-needs) $(usrcache-others) FORCE
	$(call if_changed,answers)

$(addprefix $(obj)/,$(usrcache-y)): $(obj)/kmod/probes.h
targets += kmod/probes.h $(usrcache-probes)
clean-files += kmod/probes/needs_met
