/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_WORKER_H
#define USRCACHE_WORKER_H

#include <linux/workqueue.h>

void usrcache_worker(struct work_struct *work);

#endif
