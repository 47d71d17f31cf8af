# SPDX-License-Identifier: MIT
# Man pages. Those of the calls are made by the library rule, from the same headers.

$(eval $(call manual,uapi/linux/usrcache.h))

.PHONY: man install-man uninstall-man
lib: man
install-lib: install-man
install-man: man
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(mandir)/man1" man/usrcache.1
	for section in man3 man4 man7; do \
		$(INSTALL) -D -m 644 -t "$(DESTDIR)$(mandir)/$$section" $(O)/man/$$section/* || exit; done

uninstall-lib: uninstall-man
uninstall-man:
	rm -f "$(DESTDIR)$(mandir)"/man[1347]/usrcache*.[1347] "$(DESTDIR)$(mandir)"/man3/UDREG_*.3
