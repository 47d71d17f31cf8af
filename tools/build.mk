# SPDX-License-Identifier: MIT
# The usrcache command. A subcommand whose library is missing is left out.

TOOL_SOURCES := $(patsubst %,tools/%.c,main options array files text status node checks)
TOOL_LIBRARIES := usrcache
TOOL_PACKAGES :=

ifeq ($(PATH_MISSING),)
TOOL_SOURCES += tools/path.c
TOOL_LIBRARIES := usrcache-path $(TOOL_LIBRARIES)
TOOL_PACKAGES += libibverbs
else
$(eval $(call skip,the-path-command,$(PATH_MISSING)))
endif

$(eval $(call program,bin/usrcache,$(TOOL_SOURCES),$(TOOL_LIBRARIES),$(TOOL_PACKAGES)))
lib: $(O)/bin/usrcache

.PHONY: install-tool
install-lib: install-tool
install-tool: $(O)/bin/usrcache
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(bindir)/usrcache"
