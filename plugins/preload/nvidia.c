// SPDX-License-Identifier: MIT
/* The numbers are those of nv_escape.h, nvos.h and nvstatuscodes.h in NVIDIA's open kernel modules. */
#include <string.h>

#include "libc.h"
#include "nvidia.h"
#include "watch/budget.h"

#define NV_ESC_RM_ALLOC 0x2b
#define NV_ESC_RM_VID_HEAP_CONTROL 0x4a
#define NV_ERR_NO_MEMORY 0x51

/* Another thread's release of host memory also ends a round, and is of no use here. */
#define FRUITLESS_ROUNDS 2

#define REQUEST(number, size) _IOC(_IOC_READ | _IOC_WRITE, 'F', number, size)
#define LARGEST_SIZE 184

/* We do not read how much is wanted. The first round frees this much, and each further one twice the last. */
#define FIRST_ROUND_BYTES (32UL << 20)

/* Returns where the status lies in the request's struct, or 0 if this is no allocation. */
static size_t status_offset(unsigned long request)
{
	/* The kernel too ignores the upper half, which a caller that has an int sets. */
	switch ((unsigned int)request) {
	case REQUEST(NV_ESC_RM_ALLOC, 32):			/* NVOS21_PARAMETERS */
		return 28;
	case REQUEST(NV_ESC_RM_ALLOC, 48):			/* NVOS64_PARAMETERS */
		return 40;
	case REQUEST(NV_ESC_RM_VID_HEAP_CONTROL, LARGEST_SIZE):	/* NVOS32_PARAMETERS */
		return 20;
	default:
		return 0;
	}
}

bool usrc_nvidia_is_allocation(unsigned long request)
{
	return status_offset(request);
}

static bool found_no_room(unsigned long request, const char *arg)
{
	uint32_t status;

	memcpy(&status, arg + status_offset(request), sizeof(status));
	return status == NV_ERR_NO_MEMORY;
}

/*
 * Our caller is CUDA, which may hold a lock that its other calls need. So we cannot ask which
 * entries were freed, nor wait for the releaser, which does ask. The least recently used go.
 *
 * A refused request has allocated nothing. The driver may have written to its struct, but not to
 * the parameters that the struct points to.
 */
int usrc_nvidia_allocate(int fd, unsigned long request, void *arg)
{
	struct usrc_shortage shortage = usrc_shortage_begin(USRC_DEVICE_ALLOCATION, FIRST_ROUND_BYTES);
	size_t size = _IOC_SIZE(request);
	char original[LARGEST_SIZE];
	int ret, fruitless = 0;

	if (!arg)
		return usrc_next(ioctl)(fd, request, arg);
	memcpy(original, arg, size);
	while (!(ret = usrc_next(ioctl)(fd, request, arg)) && found_no_room(request, arg)) {
		size_t freed = shortage.bytes_freed;

		if (!usrc_budget_reclaim(NULL, &shortage) ||
		    (shortage.bytes_freed == freed && fruitless++ == FRUITLESS_ROUNDS))
			break;
		memcpy(arg, original, size);
	}
	return ret;
}
