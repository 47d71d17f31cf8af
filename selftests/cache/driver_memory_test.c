// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ordinary pages that a driver maps, as a GPU's driver does for managed memory. The buffer of
 * a soft-RoCE queue has the same flags: a shared mapping of a character device, whose pages
 * the driver inserts and the kernel will pin.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "helpers/adapter.h"
#include "helpers/harness.h"
#include "tests/fake.h"

/* The first writable mapping of a verbs device, or NULL. */
static char *find_queue_buffer(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *found = NULL;

	must(maps);
	while (!found && fgets(line, sizeof(line), maps))
		if (strstr(line, "/uverbs") && strstr(line, " rw-s "))
			found = (char *)strtoul(line, NULL, 16);
	fclose(maps);
	return found;
}

TEST(a_drivers_pages_are_registered_but_never_cached)
{
	struct ibv_pd *pd = loopback_open_pd(NULL);
	struct usrcache *cache;
	struct adapter adapter;
	char *buffer;

	if (!pd || strncmp(ibv_get_device_name(pd->context->device), "rxe", 3) != 0)
		SKIP(return, "needs soft-RoCE");
	must(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	buffer = find_queue_buffer();
	ASSERT_NE(NULL, buffer);
	EXPECT_EQ(-EOPNOTSUPP, dev_watch(dev_open(), buffer, PAGE, 0, NULL));

	adapter_open(&adapter, pd);
	ASSERT_EQ(0, usrcache_verbs_create(pd, NULL, &cache));
	for (int i = 0; i < 2; i++)
		EXPECT_TRUE(sends_right_bytes(&adapter, cache, buffer, PAGE, 0));
	EXPECT_EQ(0, stats_of(cache).hits);
	EXPECT_EQ(2, stats_of(cache).uncached);
}

TEST(mappings_of_dev_zero_are_ordinary_memory)
{
	int zero = open("/dev/zero", O_RDWR), fd = dev_open();

	for (int shared = 0; shared < 2; shared++) {
		char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
				  shared ? MAP_SHARED : MAP_PRIVATE, zero, 0);

		EXPECT_EQ(0, dev_watch(fd, page, PAGE, USRCACHE_WATCH_WRITE, NULL));
	}
}

TEST_HARNESS_MAIN
