// SPDX-License-Identifier: MIT
/* Finding the memory limit, in copies of what /proc and the cgroup file systems show. */
#include <ftw.h>
#include <sys/stat.h>

#include "watch/cgroup.h"
#include "helpers/harness.h"

FIXTURE(cgroup) {
	char folder[32];
};

/* The test runs in the folder, so the mount points are relative. */
FIXTURE_SETUP(cgroup)
{
	strcpy(self->folder, "/tmp/usrcache-XXXXXX");
	ASSERT_TRUE(mkdtemp(self->folder) && !chdir(self->folder));
	ASSERT_EQ(0, mkdir("fs", 0700) || mkdir("fs/job", 0700) || mkdir("fs/job/step", 0700));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

FIXTURE_TEARDOWN(cgroup)
{
	EXPECT_EQ(0, nftw(self->folder, remove_one, 8, FTW_DEPTH | FTW_PHYS));
}

static void set(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file || fprintf(file, "%s\n", text) < 0 || fclose(file))
		abort();
}

TEST_F(cgroup, version_2)
{
	EXPECT_EQ(UINT64_MAX, usrc_cgroup_memory(".", 2));
	set("cgroup", "0::/job/step");
	set("mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 / fs rw shared:4 - cgroup2 none rw");
	set("fs/job/step/memory.max", "max");
	EXPECT_EQ(UINT64_MAX, usrc_cgroup_memory(".", 2));
	set("fs/job/memory.max", "8000");
	EXPECT_EQ(8000, usrc_cgroup_memory(".", 2));
	set("fs/job/step/memory.high", "7000");
	EXPECT_EQ(7000, usrc_cgroup_memory(".", 2));
	set("fs/job/cpuset.cpus.effective", "0-5,8,10");
	EXPECT_EQ(2000, usrc_cgroup_memory(".", 2));
}

TEST_F(cgroup, version_1_beside_version_2)
{
	set("cgroup", "5:cpu,cpuacct:/other\n4:blkio,memory:/job/step\n0::/other");
	set("mountinfo", "2 1 0:2 / fs/job rw - cgroup2 none rw\n"
			 "3 1 0:3 / fs/job/step rw - cgroup none rw,cpu,cpuacct\n"
			 "4 1 0:4 / fs rw - cgroup none rw,blkio,memory");
	set("fs/job/memory.max", "1");
	set("fs/job/step/memory.limit_in_bytes", "9223372036854771712");
	set("fs/job/memory.limit_in_bytes", "8000");
	EXPECT_EQ(8000, usrc_cgroup_memory(".", 2));
	set("fs/job/step/memory.stat", "cache 1\nhierarchical_memory_limit 6000");
	EXPECT_EQ(6000, usrc_cgroup_memory(".", 2));
}

TEST_F(cgroup, a_container_mounts_only_its_own_part)
{
	set("cgroup", "0::/docker/abc");
	set("mountinfo", "2 1 0:2 /docker/ab fs rw - cgroup2 none rw\n"
			 "3 1 0:2 /docker/abc fs/job rw - cgroup2 none rw");
	set("fs/memory.max", "1");
	set("fs/job/memory.max", "8000");
	EXPECT_EQ(8000, usrc_cgroup_memory(".", 2));
}

TEST_HARNESS_MAIN
