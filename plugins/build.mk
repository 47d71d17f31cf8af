# SPDX-License-Identifier: MIT

include $(sort $(wildcard plugins/*/build.mk))
