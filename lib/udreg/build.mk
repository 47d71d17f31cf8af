# SPDX-License-Identifier: MIT

$(eval $(call library,usrcache-udreg,lib/udreg,lib/udreg/udreg.c,udreg_pub.h,usrcache))
