# SPDX-License-Identifier: MIT
# Slurm's task prolog. It needs nothing of Slurm's to build.

TASK_PROLOG := $(O)/libexec/usrcache/usrcache-task-prolog

$(eval $(call program,libexec/usrcache/usrcache-task-prolog,$(wildcard plugins/slurm/*.c) \
	$(patsubst %,plugins/report/%.c,file preload_list summary) tools/common/prefix.c,usrcache,,static))

# It runs under the user's LD_PRELOAD and LD_LIBRARY_PATH, which may suit only their own program.
# If it could not be loaded their task would fail, so it has no loader, where libc allows that.
ifneq ($(and $(filter /%,$(shell $(CC) -print-file-name=libc.a)),$(if $(SANITIZE),,y)),)
$(TASK_PROLOG): private LOCAL_LIBS = -static
endif

$(O)/obj/plugins/slurm/prolog.o: $(O)/obj/tools/relative-folders
$(O)/obj/plugins/slurm/prolog.o: private LOCAL_CFLAGS += -Itools -DRELATIVE_LIBDIR='"$(shell \
	realpath -m $(if $(DESTDIR),-s) --relative-to="$(libexecdir)/usrcache" "$(libdir)")"'

lib: $(TASK_PROLOG)

.PHONY: install-task-prolog
install-lib: install-task-prolog
install-task-prolog: $(TASK_PROLOG)
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(libexecdir)/usrcache" $<

# For selftests/site/slurm.sh.
$(O)/site/slurm_fussy.so: $(call objects,selftests/site/slurm_fussy.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $<
everything: $(O)/site/slurm_fussy.so

$(O)/site/slurm_sanitized: $(call objects,selftests/site/slurm_sanitized.c)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=address -o $@ $<
