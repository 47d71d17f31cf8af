# SPDX-License-Identifier: MIT
# How libraries and programs are built and installed.

PKG_CONFIG ?= pkg-config
INSTALL ?= install
# Where a library of ours looks for libusrcache. Packages set it empty.
RUNPATH ?= $$ORIGIN

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
INCLUDES := -D_GNU_SOURCE -Ilib/include -Ilib -Iplugins -Iuapi
# A target adds to its own flags through LOCAL_CFLAGS.
COMPILE = $(CC) -std=gnu11 -pthread -fPIC -fno-semantic-interposition $(WARNINGS) \
	$(SANITIZERS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) $(LOCAL_CFLAGS)
LINK = $(CC) -pthread $(SANITIZERS) $(CFLAGS) $(LDFLAGS)

objects = $(patsubst %.c,$(O)/obj/%.o,$(1))
shared = $(patsubst %,$(O)/lib/lib%.so,$(1))
static = $(patsubst %,$(O)/lib/lib%.a,$(1))
# $(call have,PACKAGES): not empty if pkg-config knows them all.
have = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo y)
pc_of = $(basename $(notdir $(wildcard $(addsuffix /*.pc.in,$(1)))))
libs_of = $(if $(1),$(shell $(PKG_CONFIG) --libs $(1) 2>/dev/null))
cflags_of = $(if $(1),$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null)))
# $(call refresh,COMMAND): runs it after a change to the live system, not to a DESTDIR.
refresh = $(if $(DESTDIR),,$(if $(filter 0,$(shell id -u)),PATH="$$PATH:/sbin" $(1)))

# The dependencies name the object through $(O), so they hold however that folder is spelled.
$(O)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -MT '$$(O)/obj/$*.o' -c -o $@ $<

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
.DELETE_ON_ERROR:

# $(eval $(call manual,HEADER,PKG_CONFIG_NAME)): man pages, from the header's comments.
define manual
$(O)/man/$(notdir $(1)).stamp: $(1) man/pages.awk
	@mkdir -p $(O)/man/man3 $(O)/man/man4 $(O)/man/man7
	awk -v out=$(O)/man -v version=$(VERSION) -v date=$(DATE) -v package=$(2) -f man/pages.awk $(1)
	@touch $$@

man: $(O)/man/$(notdir $(1)).stamp
endef

# $(eval $(call library,NAME,FOLDER,SOURCES,HEADERS,OUR_LIBRARIES,PACKAGES))
# FOLDER holds exports.map and one .pc.in. HEADERS are relative to lib/include.
# A library that needs more than PACKAGES sets a private LIBRARY_LIBS.
# nodelete: a thread that ends after dlclose() still runs our key's destructor.
define library
$(call objects,$(3)): LOCAL_CFLAGS += $(call cflags_of,$(6))

$(call shared,$(1)): $(call objects,$(3)) $(call shared,$(5)) $(2)/exports.map
	@mkdir -p $$(@D)
	$$(LINK) -shared -Wl,-soname,lib$(1).so.1,--version-script,$(2)/exports.map \
		-Wl,-z,nodelete $(if $(and $(5),$(RUNPATH)),-Wl$$(comma)-rpath$$(comma)'$$(RUNPATH)') \
		-o $$@.$(VERSION) $$(filter-out %.map,$$^) $(call libs_of,$(6)) $$(LIBRARY_LIBS)
	ln -sf lib$(1).so.$(VERSION) $$@.1
	ln -sf lib$(1).so.1 $$@

$(call static,$(1)): $(call objects,$(3))
	@mkdir -p $$(@D)
	rm -f $$@
	$$(AR) rcs $$@ $$^

lib: $(call shared,$(1)) $(call static,$(1))

.PHONY: install-lib$(1)
install-lib: install-lib$(1)
install-lib$(1): $(call shared,$(1)) $(call static,$(1))
	$$(INSTALL) -d "$$(DESTDIR)$$(libdir)/pkgconfig"
	$$(INSTALL) -m 644 $(O)/lib/lib$(1).a "$$(DESTDIR)$$(libdir)"
	$$(INSTALL) -m 755 $(O)/lib/lib$(1).so.$(VERSION) "$$(DESTDIR)$$(libdir)"
	cp -Pf $(O)/lib/lib$(1).so $(O)/lib/lib$(1).so.1 "$$(DESTDIR)$$(libdir)"
	for h in $(4); do \
		$$(INSTALL) -D -m 644 lib/include/$$$$h "$$(DESTDIR)$$(includedir)/$$$$h" || exit; done
	sed -e '1d; s|@version@|$(VERSION)|; s|@prefix@|$$(prefix)|; s|@libdir@|$$(libdir)|' \
		-e 's|@includedir@|$$(includedir)|' $(wildcard $(2)/*.pc.in) | $$(INSTALL) -m 644 \
		/dev/stdin "$$(DESTDIR)$$(libdir)/pkgconfig/$(call pc_of,$(2))"
$(foreach h,$(4),$(eval $(call manual,lib/include/$(h),$(basename $(call pc_of,$(2))))))
endef

# $(eval $(call program,PATH,SOURCES,OUR_LIBRARIES,PACKAGES[,static]))
# PATH is one folder below $(O), such as bench/hit. Without "static" it links our
# shared libraries, and finds them only there.
define program
$(call objects,$(2)): LOCAL_CFLAGS += $(call cflags_of,$(4))

$(O)/$(1): $(call objects,$(2)) $(call $(or $(5),shared),$(3))
	@mkdir -p $$(@D)
	$$(LINK) $(if $(5),,-Wl$$(comma)-rpath$$(comma)'$$$$ORIGIN/../lib') -o $$@ $$^ \
		$(call libs_of,$(4)) $$(LOCAL_LIBS)

everything: $(O)/$(1)
endef

# $(eval $(call skip,PART,PACKAGES)): says why a part is not built.
define skip
.PHONY: skip-$(1)
lib install-lib: skip-$(1)
skip-$(1):
	@echo "Skipping $(1): pkg-config cannot find $(2)."
endef

comma := ,
