// SPDX-License-Identifier: GPL-2.0-only
/* Fabrics and nodes that the simulator cannot be: Omni-Path, and NVIDIA's HGX boards. */
#include <stdio.h>

#include "../../tools/common/tool.h"
#include "fixture.h"
#include "mock.h"

#define B200_BRIDGE	"MT_0000001121"
#define B300_BRIDGE	"NVD0000000079"
#define CONNECTX_7	"MT_0000000838"
#define LATER_BOARD	"NVD0000009999"

/* Omni-Path's SA puts its own two codes in an InfiniBand record: see enum opa_mtu in Linux. */
TEST_F(rig, omni_path_mtus_are_accepted)
{
	struct usrcache_path path = { .size = sizeof(path) };

	OPEN(.timeout_ms = 5000);
	self->sa->mtu = 6;
	ASSERT_EQ(0, usrcache_path_resolve(self->port, QUERY(.dlid = 100), 0, &path));
	EXPECT_EQ(USRCACHE_PATH_MTU_8192, path.mtu);
	self->sa->mtu = 7;
	ASSERT_EQ(0, usrcache_path_resolve(self->port, QUERY(.dlid = 101), 0, &path));
	EXPECT_EQ(USRCACHE_PATH_MTU_10240, path.mtu);
}

/* Returns what "usrcache path OPTION 100" prints. */
static const char *run_command(char *option)
{
	char *argv[5] = { "path", "--timeout=5000", option, "100", NULL };
	static char output[1024];
	FILE *real = stdout;

	memset(output, 0, sizeof(output));
	stdout = fmemopen(output, sizeof(output), "w");
	optind = 0;
	path_main(ARRAY_SIZE(argv) - 1, argv);
	fclose(stdout);
	stdout = real;
	return output;
}

TEST_F(rig, command_prints_every_mtu)
{
	static const int bytes[] = { [1] = 256, 512, 1024, 2048, 4096, 8192, 10240 };
	char expected[128];

	for (unsigned int code = 1; code < ARRAY_SIZE(bytes); code++) {
		self->sa->mtu = code;
		snprintf(expected, sizeof(expected), "\"mtu\":%u,\"mtu_bytes\":%d,", code, bytes[code]);
		EXPECT_NE(NULL, strstr(run_command("--json"), expected)) TH_LOG("code %u", code);
		snprintf(expected, sizeof(expected),
			 "PKEY   MTU GBIT/S LIFE DGID\n  100     8 %2d 0xffff %5d    100   18 ",
			 SL_TO(100), bytes[code]);
		EXPECT_NE(NULL, strstr(run_command("--port=1"), expected)) TH_LOG("code %u", code);
	}
}

/* PCI vital product data: a name, then one vendor's field. It has zero bytes in it. */
static void set_vpd(const char *device, const char *field)
{
	char vpd[256];
	int length = snprintf(vpd, sizeof(vpd), "\x82\x08%cConnectX\x90%c%cVA%c%s\x78", 0,
			      (int)strlen(field) + 3, 0, (int)strlen(field), field);

	mock_set_device_bytes(device, "device/vpd", vpd, length);
}

/*
 * The bridge is one card with four functions. Each is an RDMA device with an active
 * InfiniBand port, and they come before "mock0". Not all need have the mark in their VPD.
 */
static void add_bridge(const char *board_id, int marked)
{
	for (int function = 0; function < 4; function++) {
		char device[16];

		snprintf(device, sizeof(device), "mlx5_%d", function);
		mock_set_device(device, "board_id", board_id);
		mock_set_device(device, "sys_image_guid", "0002:c903:0000:0b00");
		mock_set_device(device, "ports/1/link_layer", "InfiniBand");
		mock_set_device(device, "ports/1/state", "4: ACTIVE");
		set_vpd(device, function == marked ? "MLX:MN=MLNX:SMDL=SW_MNG" : "MLX:MN=MLNX");
	}
	mock_set_device("mock0", "board_id", CONNECTX_7);
	mock_set_device("mock0", "sys_image_guid", "0002:c903:0000:0008");
	set_vpd("mock0", "MLX:MN=MLNX:MODL=CX750500B");
}

/* Only "mock0" can be opened. Of any other choice, the message gives the name. */
#define EXPECT_CHOICE(name, ...) do {						\
	struct usrcache_path_port *port_ = NULL;				\
										\
	if (usrcache_path_open(ATTR(__VA_ARGS__), &port_))			\
		EXPECT_MESSAGE(name " port 1");					\
	else									\
		EXPECT_STREQ(name, "mock0");					\
	usrcache_path_close(port_);						\
} while (0)

TEST_F(rig, user_knows_the_bridge_by_its_board_id)
{
	mock.vpd_errno = EACCES;
	add_bridge(B200_BRIDGE, 0);
	EXPECT_CHOICE("mock0");
	add_bridge(B300_BRIDGE, 0);
	EXPECT_CHOICE("mock0", .port = 1);
	OPEN();
	EXPECT_EQ(SL_TO(100), sl_to(self->port, 100));
}

TEST_F(rig, root_knows_any_bridge_by_the_mark_on_one_function)
{
	for (int marked = 0; marked < 4; marked++) {
		add_bridge(LATER_BOARD, marked);
		EXPECT_CHOICE("mock0");
	}
}

TEST_F(rig, ordinary_first_adapter_is_still_the_default)
{
	add_bridge(CONNECTX_7, -1);
	EXPECT_CHOICE("mlx5_0");
	/* A mark on another card says nothing about this one. */
	set_vpd("mock0", "SMDL=SW_MNG");
	EXPECT_CHOICE("mlx5_0");
	mock.vpd_errno = ETIMEDOUT;
	EXPECT_CHOICE("mlx5_0");
}

TEST_F(rig, bridge_is_no_default_when_the_fabric_is_down_or_absent)
{
	add_bridge(B200_BRIDGE, 0);
	mock_set(1, "state", "1: DOWN");
	mock_set(2, "state", "1: DOWN");
	OPEN();
	EXPECT_EQ(-ENETDOWN, sl_to(self->port, 100));

	mock_remove("infiniband/mock0");
	EXPECT_EQ(-EOPNOTSUPP, usrcache_path_open(NULL, &self->port));
	EXPECT_MESSAGE("RoCE");
	mock_remove("infiniband/eth0");
	EXPECT_EQ(-ENODEV, usrcache_path_open(NULL, &self->port));
	EXPECT_MESSAGE("NVSwitch");
}

TEST_F(rig, bridge_can_be_named)
{
	add_bridge(B200_BRIDGE, 0);
	EXPECT_CHOICE("mlx5_2", .device = "mlx5_2");
}

/* If a file cannot be opened for want of memory, the open fails rather than guess. */
TEST_F(rig, shortage_does_not_choose_the_bridge)
{
	int nth = 0, err;

	add_bridge(LATER_BOARD, 3);
	do {
		mock.fail_nth = ++nth;
		err = usrcache_path_open(NULL, &self->port);
		ASSERT_EQ(mock.fail_nth ? 0 : -ENOMEM, err) TH_LOG("call %d", nth);
	} while (err);
	mock.fail_nth = 0;
}

TEST_HARNESS_MAIN
