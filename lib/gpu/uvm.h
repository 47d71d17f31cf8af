/* SPDX-License-Identifier: MIT */
/*
 * Hearing when CUDA gives memory back to its kernel driver.
 *
 * A registration can keep GPU memory allocated after the program has freed it, and CUDA has no
 * callback for a free. But all of CUDA's device memory is mapped through the nvidia-uvm module,
 * which holds on to it until libcuda asks otherwise. So we send libcuda's own calls of ioctl()
 * through a function that tells the caches of those requests.
 *
 * No hit depends on this to be right. A free that goes unheard only leaves its entries for the
 * cache's checks of identity to find.
 */
#ifndef USRC_GPU_UVM_H
#define USRC_GPU_UVM_H

#include <usrcache/memory.h>

#include "core/util.h"

/*
 * Keeps this code loaded for good, even as a static copy in a plugin, since libcuda is to call it.
 * That takes the lock which a library's constructor holds, so it must not wait until a get.
 */
__hidden void usrc_uvm_init(void);

/*
 * Arranges for @on_free to be called before the mapping from @start to @end is given back, and
 * returns whether it will be. CUDA must be running, so that libcuda has called ioctl() already.
 * Mappings that overlap count as one.
 */
__hidden bool usrc_uvm_listen(uintptr_t start, uintptr_t end, usrcache_on_free_t on_free);

#endif
