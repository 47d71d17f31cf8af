/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SELFTEST_LARGE_FILE_H
#define SELFTEST_LARGE_FILE_H

/* The calls of large_file.c return zero for this descriptor. */
#define SERVED_FD 1000000

#endif
