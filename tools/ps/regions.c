// SPDX-License-Identifier: MIT
#include <errno.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/array.h"
#include "regions.h"

/* The largest message that the kernel sends in a netlink dump. */
#define DUMP_SIZE 32768

struct devices {
	uint32_t *indexes;
	size_t count;
};

static const struct nlattr *find_attribute(const void *payload, size_t length, uint16_t type)
{
	for (const struct nlattr *attribute = payload;
	     mnl_attr_ok(attribute, (const char *)payload + length - (const char *)attribute);
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

static const struct nlattr *in_message(const struct nlmsghdr *message, uint16_t type)
{
	return find_attribute(mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message),
			      type);
}

static const struct nlattr *in_nest(const struct nlattr *nest, uint16_t type)
{
	return find_attribute(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type);
}

static int add_device(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *index = in_message(message, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct devices *devices = data;

	if (index)
		APPEND(devices->indexes, devices->count, mnl_attr_get_u32(index));
	return MNL_CB_OK;
}

static struct usage *usage_of_thread(struct regions *regions, pid_t tid)
{
	const struct thread_regions fresh = { .tid = tid };

	for (size_t i = 0; i < regions->n_threads; i++)
		if (regions->threads[i].tid == tid)
			return &regions->threads[i].usage;
	APPEND(regions->threads, regions->n_threads, fresh);
	return &regions->threads[regions->n_threads - 1].usage;
}

static void add_region(struct regions *regions, const struct nlattr *entry)
{
	const struct nlattr *length = in_nest(entry, RDMA_NLDEV_ATTR_RES_MRLEN);
	const struct nlattr *tid = in_nest(entry, RDMA_NLDEV_ATTR_RES_PID);
	struct usage *usage;

	if (in_nest(entry, RDMA_NLDEV_ATTR_RES_KERN_NAME))
		return;
	usage = usage_of_thread(regions, tid ? mnl_attr_get_u32(tid) : 0);
	usage->of[MEMORY_REGIONS]++;
	/* An implicit on-demand region spans all addresses, and pins none. */
	if (length && mnl_attr_get_u64(length) != UINT64_MAX)
		usage->of[MEMORY_REGION_BYTES] += mnl_attr_get_u64(length);
}

static int add_regions(const struct nlmsghdr *message, void *regions)
{
	const struct nlattr *table = in_message(message, RDMA_NLDEV_ATTR_RES_MR), *entry;

	if (table)
		mnl_attr_for_each_nested(entry, table)
			add_region(regions, entry);
	return MNL_CB_OK;
}

/* A dump that fails says so in its last message, which libmnl would ignore. */
static int end_dump(const struct nlmsghdr *message, void *data)
{
	const int *err = mnl_nlmsg_get_payload(message);

	(void)data;
	if (mnl_nlmsg_get_payload_len(message) < sizeof(*err) || !*err)
		return MNL_CB_STOP;
	errno = -*err;
	return MNL_CB_ERROR;
}

/* @device is NULL for a command that is not about one. */
static int dump(struct mnl_socket *socket, unsigned int command, const uint32_t *device,
		mnl_cb_t callback, void *data)
{
	static mnl_cb_t controls[] = { [NLMSG_ERROR] = end_dump, [NLMSG_DONE] = end_dump };
	char buffer[DUMP_SIZE] __aligned(MNL_ALIGNTO);
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	int result;

	request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	if (device)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;
	do {
		ssize_t length = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

		if (length < 0)
			return -errno;
		result = mnl_cb_run2(buffer, length, 0, mnl_socket_get_portid(socket), callback,
				     data, controls, ARRAY_SIZE(controls));
	} while (result == MNL_CB_OK);
	return result == MNL_CB_ERROR ? -errno : 0;
}

static int dump_all_devices(struct mnl_socket *socket, struct regions *regions)
{
	struct devices devices = {};
	int err = dump(socket, RDMA_NLDEV_CMD_GET, NULL, add_device, &devices);

	for (size_t i = 0; i < devices.count && !err; i++)
		err = dump(socket, RDMA_NLDEV_CMD_RES_MR_GET, &devices.indexes[i], add_regions,
			   regions);
	free(devices.indexes);
	return err || devices.count ? err : -ENODEV;
}

int regions_find(struct regions *regions)
{
	struct mnl_socket *socket;
	int err;

	/* Check first, because opening the socket would make the kernel load its RDMA core. */
	if (access("/sys/class/infiniband", F_OK))
		return -ENODEV;
	socket = mnl_socket_open(NETLINK_RDMA);
	if (!socket)
		return -errno;
	if (mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID))
		err = -errno;
	else
		err = dump_all_devices(socket, regions);
	mnl_socket_close(socket);
	return err;
}
