/* SPDX-License-Identifier: MIT */
#ifndef USRC_FABRIC_SUPPORT_H
#define USRC_FABRIC_SUPPORT_H

#include "core/util.h"

/* Initialises libfabric, and fails with a message unless the monitor is safe with it. */
__hidden int usrc_check_libfabric(void);

#endif
