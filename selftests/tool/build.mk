# SPDX-License-Identifier: GPL-2.0-only
# What the tests of the usrcache command run beside it.

$(eval $(call program,tool/holder,selftests/tool/holder.c selftests/helpers/util.c,,libibverbs))
$(eval $(call program,tool/usrcache-without-libmnl,\
	$(filter-out tools/ps/regions.c,$(TOOL_SOURCES)),usrcache,,static))
$(O)/tool/usrcache-without-libmnl: LOCAL_LIBS = -ldl

$(eval $(call program,tool/usrcache-always-ready,\
	$(TOOL_SOURCES) selftests/tool/always_ready.c,usrcache,$(TOOL_PACKAGES),static))
$(O)/tool/usrcache-always-ready: LOCAL_LIBS = -ldl -Wl,--wrap=node_is_ready \
	-Wl,--wrap=why_module_is_unusable,--wrap=module_offers_shares

$(eval $(call program,tool/refusals,selftests/tool/refusals.c selftests/helpers/util.c,usrcache,,static))
$(eval $(call program,tool/opens-device,selftests/tool/opens_device.c selftests/helpers/util.c))
$(eval $(call program,tool/publisher,selftests/tool/publisher.c selftests/helpers/util.c,,libibverbs))
$(O)/tool/publisher: LOCAL_LIBS = -ldl
$(eval $(call program,tool/pretender,\
	selftests/tool/pretender.c selftests/helpers/util.c $(wildcard plugins/report/*.c),usrcache,,static))

$(O)/tool/old-module.so: $(call objects,selftests/tool/old_module.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $<
everything: $(O)/tool/old-module.so

$(O)/tool/publisher-asan: $(call objects,selftests/tool/publisher.c selftests/helpers/util.c)
	$(LINK) -fsanitize=address -o $@ $^ $(call libs_of,libibverbs) -ldl
