# SPDX-License-Identifier: GPL-2.0-only
# The program behind "./run soak". It is no kselftest: it needs a machine to itself.

$(O)/soak/soak: $(call objects,$(wildcard selftests/soak/*.c)) $(SELFTEST_LIBS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(call libs_of,libibverbs)

everything: $(O)/soak/soak
