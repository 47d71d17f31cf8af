# SPDX-License-Identifier: MIT
# The usrcache command. A part whose library is missing is left out.

TOOL_SOURCES := $(patsubst %,tools/%.c,main options array files text status node checks \
	dkms kernel_check ps metrics report opens usage)
TOOL_PACKAGES :=
# The subcommands that are programs of their own: see main.c.
TOOL_PROGRAMS :=

TOOL_SOURCES += $(patsubst %,tools/%.c,prefix run environment executable readiness published gpu) \
	plugins/report/summary.c plugins/report/file.c

ifeq ($(PATH_MISSING),)
TOOL_PROGRAMS += $(O)/libexec/usrcache/usrcache-path
$(eval $(call program,libexec/usrcache/usrcache-path,\
	$(patsubst %,tools/%.c,path_program path options),usrcache-path usrcache,$(PATH_PACKAGES),static))
else
$(eval $(call skip,the-path-command,$(PATH_MISSING)))
endif

ifneq ($(call have,jansson),)
TOOL_PROGRAMS += $(O)/libexec/usrcache/usrcache-report
$(eval $(call program,libexec/usrcache/usrcache-report,\
	$(patsubst %,tools/%.c,report_program job job_file job_json job_table findings tally \
	options array text) plugins/report/summary.c,,jansson,static))
else
$(eval $(call skip,the-report-command,jansson))
endif

ifneq ($(call have,libmnl),)
TOOL_SOURCES += tools/regions.c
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

$(O)/obj/tools/prefix.o: $(O)/obj/tools/relative-folders
$(O)/obj/tools/prefix.o: LOCAL_CFLAGS += $(RELATIVE_FOLDERS)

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
