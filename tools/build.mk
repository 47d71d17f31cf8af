# SPDX-License-Identifier: MIT
# The usrcache command. A part whose library is missing is left out.
#
# Each folder is a subcommand, and ps/ has "metrics" too. Any of them may include common/,
# and run/ also includes status/. No other include crosses folders, but evidence/ connects
# its queue pairs with examples/loopback.c.

$(O)/obj/tools/%.o: INCLUDES += -Itools

TOOL_SOURCES := tools/main.c \
	$(filter-out tools/ps/regions.c,$(wildcard $(patsubst %,tools/%/*.c,common status run ps))) \
	plugins/report/summary.c plugins/report/file.c plugins/report/preload_list.c
TOOL_PACKAGES :=
# The subcommands that are programs of their own: see main.c.
TOOL_PROGRAMS :=

ifeq ($(PATH_MISSING),)
TOOL_PROGRAMS += $(O)/libexec/usrcache/usrcache-path
$(eval $(call program,libexec/usrcache/usrcache-path,\
	$(wildcard tools/path/*.c) tools/common/options.c,usrcache-path usrcache,$(PATH_PACKAGES),static))
else
$(eval $(call skip,the-path-command,$(PATH_MISSING)))
endif

ifneq ($(call have,libibverbs),)
EVIDENCE_SOURCES := $(wildcard tools/evidence/*.c) $(patsubst %,tools/common/%.c,options files text) \
	examples/loopback.c
TOOL_PROGRAMS += $(O)/libexec/usrcache/usrcache-evidence
$(eval $(call program,libexec/usrcache/usrcache-evidence,\
	$(EVIDENCE_SOURCES),usrcache-verbs usrcache,libibverbs,static))
include selftests/evidence/build.mk
else
$(eval $(call skip,the-evidence-command,libibverbs))
endif

ifneq ($(call have,jansson),)
TOOL_PROGRAMS += $(O)/libexec/usrcache/usrcache-report
$(eval $(call program,libexec/usrcache/usrcache-report,\
	$(wildcard tools/report/*.c) $(patsubst %,tools/common/%.c,options array text) \
	plugins/report/summary.c,,jansson,static))
else
$(eval $(call skip,the-report-command,jansson))
endif

ifneq ($(call have,libmnl),)
TOOL_SOURCES += tools/ps/regions.c
TOOL_PACKAGES += libmnl
else
$(eval $(call skip,memory-regions-in-usrcache-ps,libmnl))
endif

# Static, so that it runs wherever bindir and libdir are.
$(eval $(call program,bin/usrcache,$(TOOL_SOURCES),usrcache,$(TOOL_PACKAGES),static))
$(O)/bin/usrcache: private LOCAL_LIBS = -ldl
$(O)/bin/usrcache: | $(TOOL_PROGRAMS) $(XPMEM) $(GUARD)
lib: $(O)/bin/usrcache

# The command sees its own path with symbolic links resolved. In a DESTDIR, this machine's
# links mean nothing.
from_bindir = $(shell realpath -m $(if $(DESTDIR),-s) --relative-to="$(bindir)" "$(1)")
RELATIVE_FOLDERS = -DRELATIVE_LIBDIR='"$(call from_bindir,$(libdir))"' \
	-DRELATIVE_LIBEXECDIR='"$(call from_bindir,$(libexecdir))"'

# This file changes only if the folders do, as when "make install" alone is given a libdir.
.PHONY: check-relative-folders
$(O)/obj/tools/relative-folders: check-relative-folders
	@mkdir -p $(@D)
	@echo $(RELATIVE_FOLDERS) | cmp -s - $@ || echo $(RELATIVE_FOLDERS) >$@

$(O)/obj/tools/common/prefix.o: $(O)/obj/tools/relative-folders
$(O)/obj/tools/common/prefix.o: LOCAL_CFLAGS += $(RELATIVE_FOLDERS)

.PHONY: install-tool
install-lib: install-tool
install-tool: $(O)/bin/usrcache
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(bindir)/usrcache"
	for p in $(TOOL_PROGRAMS); do \
		$(INSTALL) -D -m 755 -t "$(DESTDIR)$(libexecdir)/usrcache" $$p || exit; done

.PHONY: uninstall-tool-programs
uninstall-lib: uninstall-tool-programs
uninstall-tool-programs:
	rm -f "$(DESTDIR)$(libexecdir)"/usrcache/usrcache-*
	rmdir "$(DESTDIR)$(libexecdir)/usrcache" 2>/dev/null || true

include selftests/tool/build.mk
