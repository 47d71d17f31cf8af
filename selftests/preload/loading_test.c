// SPDX-License-Identifier: GPL-2.0-only
/* The ways in which a program can reach libibverbs. This one is not linked to it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>

#include "counts.h"
#include "helpers/harness.h"
#include "helpers/util.h"
#include "large_file.h"

#define LOOK_UP(name) ((__typeof__(&(name)))dlvsym(library, #name, "IBVERBS_1.1"))

static int call_plugin(const char *name)
{
	void *plugin = dlopen("$ORIGIN/plugin.so", RTLD_NOW | RTLD_LOCAL);
	int err;

	must(plugin);
	err = ((int (*)(void))dlsym(plugin, name))();
	must(!dlclose(plugin));
	return err;
}

TEST(nothing_is_loaded_or_opened_unasked)
{
	ASSERT_NE(NULL, dlopen("libusrcache-preload.so", RTLD_LAZY | RTLD_NOLOAD));
	EXPECT_EQ(NULL, dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD));
	EXPECT_EQ(0, counts()->magic);
	EXPECT_TRUE(eventually(!read_number(SYSFS "opens")));
}

/* A runtime patches the code that dlsym() gives it, and has to see malloc()'s calls too. */
TEST(runtimes_find_libcs_own_memory_calls)
{
	static const char *const names[] = { "mmap", "munmap", "mremap", "madvise", "shmat", "shmdt", "brk" };
	void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		EXPECT_EQ(dlsym(libc, names[i]), dlsym(RTLD_DEFAULT, names[i]));
}

TEST(large_file_calls_reach_the_next_library)
{
	bool is_served = dlopen("$ORIGIN/large_file.so", RTLD_LAZY | RTLD_NOLOAD);

	EXPECT_EQ(is_served, !mmap64(NULL, PAGE, PROT_READ, MAP_SHARED, SERVED_FD, 0));
	EXPECT_EQ(is_served, !fallocate64(SERVED_FD, 0, 0, 1));
	EXPECT_EQ(is_served, !posix_fallocate64(SERVED_FD, 0, 1));
	EXPECT_EQ(is_served, !fcntl64(SERVED_FD, F_GETFD));
}

static bool early_calls_worked, early_calls_used_dlsym;

/* As an allocator does, this runs before any library's constructor. */
static void call_early(void)
{
	char *page;

	/* The next dlsym() that succeeds clears this one's error. */
	must(!dlsym(RTLD_DEFAULT, "no such name"));
	page = map_anon(NULL, PAGE);
	*page = 1;
	early_calls_worked = !madvise(page, PAGE, MADV_DONTNEED) && !*page &&
			     !mprotect(page, PAGE, PROT_READ) && syscall(SYS_getpid) == getpid() &&
			     mprotect(page + 1, PAGE, PROT_READ) == -1 && errno == EINVAL;
	early_calls_used_dlsym = !dlerror();
}

static void (*const early)(void) __attribute__((section(".preinit_array"), used)) = call_early;

TEST(libc_works_before_our_constructor)
{
	EXPECT_TRUE(early_calls_worked);
	EXPECT_FALSE(early_calls_used_dlsym);
}

TEST(loaded_late_and_locally_and_again)
{
	for (int i = 1; i <= 2; i++) {
		EXPECT_EQ(0, call_plugin("register_twice"));
		EXPECT_EQ(i, HITS());
	}
}

TEST(old_versions_go_straight_through)
{
	EXPECT_EQ(0, call_plugin("register_through_version_1_0"));
	EXPECT_EQ(0, counts()->magic);
}

TEST(dlvsym_goes_straight_through)
{
	EXPECT_EQ(0, call_plugin("register_through_dlvsym"));
	EXPECT_EQ(0, call_plugin("register_through_dlvsym_of_the_old_call"));
	EXPECT_EQ(0, counts()->magic);
}

TEST(a_process_that_uses_dlvsym_alone_is_not_touched)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	struct ibv_device **devices = LOOK_UP(ibv_get_device_list)(NULL);
	struct ibv_pd *pd = LOOK_UP(ibv_alloc_pd)(LOOK_UP(ibv_open_device)(devices[0]));
	struct ibv_mr *mr = LOOK_UP(ibv_reg_mr)(pd, &library, 1, 0);

	ASSERT_NE(NULL, mr);
	EXPECT_EQ(0, LOOK_UP(ibv_dereg_mr)(mr) ?: LOOK_UP(ibv_dealloc_pd)(pd));
	EXPECT_EQ(0, counts()->magic);
}

TEST_HARNESS_MAIN
