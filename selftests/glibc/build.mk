# SPDX-License-Identifier: GPL-2.0-only
# "./run test-gcc8" builds this against glibc 2.17, for guarded.sh.

ifneq ($(call have,ucx),)
$(eval $(call program,glibc/resend.so,selftests/glibc/resend.c selftests/runtimes/ucx.c \
	selftests/helpers/util.c,,ucx))
$(O)/glibc/resend.so: LOCAL_LIBS = -shared
endif
