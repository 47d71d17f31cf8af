# SPDX-License-Identifier: GPL-2.0-only

# The options, each y or n. Give them on make's command line.
#
#   CONFIG_USRCACHE_GRANTS  peers can copy and map bytes of a watch
#   CONFIG_USRCACHE_SHARES  peers can attach a range of addresses; it needs grants
CONFIG_USRCACHE_GRANTS ?= y
CONFIG_USRCACHE_SHARES ?= $(CONFIG_USRCACHE_GRANTS)

usrcache-options := CONFIG_USRCACHE_GRANTS CONFIG_USRCACHE_SHARES
$(foreach name,$(usrcache-options),$(if $(filter-out <y> <n>,<$($(name))>),\
	$(error usrcache: $(name) must be y or n, not '$($(name))')))
$(foreach name,$(filter-out $(usrcache-options),$(filter CONFIG_USRCACHE_%,$(.VARIABLES))),\
	$(error usrcache: $(name) is not an option; the options are $(usrcache-options)))
ifeq ($(CONFIG_USRCACHE_GRANTS)$(CONFIG_USRCACHE_SHARES),ny)
$(error usrcache: CONFIG_USRCACHE_SHARES=y needs CONFIG_USRCACHE_GRANTS=y)
endif

obj-m := usrcache.o
usrcache-y := $(addprefix kmod/,file.o main.o show.o)
usrcache-y += $(addprefix kmod/core/,charge.o context.o space.o stats.o tally.o)
usrcache-y += $(addprefix kmod/watch/,\
	compare.o lifetime.o match.o pages.o pins.o read.o unpin.o watch.o worker.o)
usrcache-$(CONFIG_USRCACHE_GRANTS) += $(addprefix kmod/grant/,\
	copy.o entries.o gate.o gated.o grant.o window.o window_set.o)
usrcache-$(CONFIG_USRCACHE_SHARES) += $(addprefix kmod/share/,\
	anchor.o attachment.o batch.o charge.o chunk.o detach.o fault.o lookup.o mirror.o \
	notifier.o page_tables.o placement.o reaper.o share.o sharing.o)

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

# The options go in a header, so that a change compiles only the files that include it.
usrcache-parts-y := watches
usrcache-parts-$(CONFIG_USRCACHE_GRANTS) += grants
usrcache-parts-$(CONFIG_USRCACHE_SHARES) += shares
usrcache-enabled := $(foreach name,$(usrcache-options),$(if $(filter y,$($(name))),$(name)))

quiet_cmd_options = GEN     $@
      cmd_options = printf '$(pound)define %s\n' $(patsubst %,'% 1',$(usrcache-enabled)) \
	'USRCACHE_PARTS "$(usrcache-parts-y)"' >$@

$(obj)/kmod/options.h: FORCE
	$(call if_changed,options)

$(addprefix $(obj)/,$(usrcache-y)): $(obj)/kmod/probes.h | $(obj)/kmod/options.h
targets += kmod/options.h kmod/probes.h $(usrcache-probes)
clean-files += kmod/probes/needs_met
