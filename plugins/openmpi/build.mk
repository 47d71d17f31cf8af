# SPDX-License-Identifier: MIT
# The smsc component, for the Open MPI in OPENMPI_PREFIX or else pkg-config's.
# docs/openmpi.md describes the variables.

openmpi_dir = $(if $(OPENMPI_PREFIX),$(OPENMPI_PREFIX)/$(1),$(shell \
	$(PKG_CONFIG) --variable=$(1)dir ompi-c 2>/dev/null))

OPENMPI_INCLUDE ?= $(call openmpi_dir,include)
OPENMPI_LIBDIR ?= $(call openmpi_dir,lib)
OPENMPI_COMPONENT_DIR ?= $(libdir)/openmpi

OPENMPI_CFLAGS := $(foreach d,$(OPENMPI_INCLUDE),-isystem $(d) -isystem $(d)/openmpi) \
	$(call cflags_of,pmix)
OPENMPI_LDFLAGS := $(addprefix -L,$(OPENMPI_LIBDIR)) $(filter -L%,$(call libs_of,pmix))
OPENMPI_COMPONENT := $(O)/openmpi/mca_smsc_usrcache.so
OPENMPI_OBJECTS := $(call objects,$(wildcard plugins/openmpi/*.c))

# Finding smsc.h is not enough: some packages lack headers that it includes.
openmpi_probe = $(CC) $(CPPFLAGS) $(OPENMPI_CFLAGS) -E -include opal/mca/smsc/smsc.h -xc /dev/null

.PHONY: openmpi install-openmpi
ifneq ($(shell $(openmpi_probe) >/dev/null 2>&1 && echo y),)
$(OPENMPI_OBJECTS): LOCAL_CFLAGS += $(OPENMPI_CFLAGS)

# With the library inside, it is one file that can be copied anywhere.
$(OPENMPI_COMPONENT): $(OPENMPI_OBJECTS) $(call static,usrcache) plugins/openmpi/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script,$(filter %.map,$^),-z,nodelete -o $@ \
		$(filter-out %.map,$^) $(OPENMPI_LDFLAGS) -lopen-pal -lpmix

lib openmpi: $(OPENMPI_COMPONENT)
install-lib: install-openmpi
install-openmpi: $(OPENMPI_COMPONENT)
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(OPENMPI_COMPONENT_DIR)" $<

-include selftests/mpi/build.mk
else
.PHONY: skip-openmpi
lib install-lib: skip-openmpi
skip-openmpi:
	@echo "Skipping the Open MPI component: no internal headers of Open MPI 5. See docs/openmpi.md."

openmpi install-openmpi:
	@$(openmpi_probe) >/dev/null || true
	@echo "The component needs Open MPI 5's internal headers. See docs/openmpi.md." >&2; false
endif
