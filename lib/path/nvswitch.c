// SPDX-License-Identifier: MIT
/*
 * NVIDIA identifies the bridge by a field in its PCI vital product data (VPD), which only
 * root may read. Anyone may read its board ID, but that changes with each generation.
 * The board IDs here come from public reports of real nodes, not from NVIDIA's documents.
 */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/util.h"
#include "path/nvswitch.h"

#define VPD_MARK "SMDL=SW_MNG"
/* Sysfs gives at most a page in one read, and a ConnectX's VPD is a few hundred bytes. */
#define VPD_SIZE 4096

static const char *const bridge_boards[] = {
	"MT_0000001121\n",	/* HGX B200 */
	"NVD0000000079\n",	/* HGX B300 */
};

/*
 * Reads the start of a device's file, adds a NUL, and returns the length. A file that
 * is missing, forbidden or unreadable counts as empty. A shortage is an error, so that
 * the choice of a port never depends on one.
 */
static int read_file(const char *device, const char *file, char *bytes, size_t size)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd;

	bytes[0] = '\0';
	snprintf(path, sizeof(path), SYS_INFINIBAND "/%s/%s", device, file);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOMEM || errno == EMFILE || errno == ENFILE ? -errno : 0;
	length = read(fd, bytes, size - 1);
	close(fd);
	if (length < 0)
		return 0;
	bytes[length] = '\0';
	return (int)length;
}

static int has_bridge_board_id(const char *device)
{
	char board[32];
	int length = read_file(device, "board_id", board, sizeof(board));

	if (length < 0)
		return length;
	for (size_t i = 0; i < ARRAY_SIZE(bridge_boards); i++)
		if (!strcmp(board, bridge_boards[i]))
			return 1;
	return 0;
}

static int has_vpd_mark(const char *device)
{
	char vpd[VPD_SIZE];
	int length = read_file(device, "device/vpd", vpd, sizeof(vpd));

	return length <= 0 ? length : !!memmem(vpd, length, VPD_MARK, strlen(VPD_MARK));
}

/* Only some functions may have the mark. All those of one card share a system image GUID. */
static int sibling_has_vpd_mark(const char *device, struct dirent *const *devices, int count)
{
	char ours[32], theirs[32];
	int result = read_file(device, "sys_image_guid", ours, sizeof(ours));

	if (result <= 0)
		return result;
	for (int i = 0; i < count; i++) {
		const char *other = devices[i]->d_name;

		if (!strcmp(other, device))
			continue;
		result = read_file(other, "sys_image_guid", theirs, sizeof(theirs));
		if (result >= 0)
			result = strcmp(ours, theirs) == 0 ? has_vpd_mark(other) : 0;
		if (result)
			return result;
	}
	return 0;
}

int usrc_is_nvswitch_bridge(const char *device, struct dirent *const *devices, int count)
{
	return has_bridge_board_id(device) ?: has_vpd_mark(device) ?:
	       sibling_has_vpd_mark(device, devices, count);
}
