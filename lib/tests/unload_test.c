// SPDX-License-Identifier: MIT
/* Plugins that are unloaded. One links the library statically, and so takes it along. */
#include <dlfcn.h>
#include <limits.h>

#include "fixture.h"

#define LOOK_UP(plugin, name) ((__typeof__(&name))dlsym((plugin)->library, #name))

struct plugin {
	void *library;
	pthread_barrier_t destroying;
	int err;
};

static void *load(const char *suffix)
{
	char path[PATH_MAX] = "";

	if (readlink("/proc/self/exe", path, sizeof(path) - strlen(suffix) - 1) < 0)
		return NULL;
	memcpy(path + strlen(path), suffix, strlen(suffix) + 1);
	return dlopen(path, RTLD_NOW);
}

static bool can_fork(void)
{
	pid_t pid = fork();
	int status = -1;

	if (!pid)
		_exit(0);
	return waitpid(pid, &status, 0) == pid && !status;
}

/* Lets the other thread fork, and keeps it waiting. */
static void dereg_slowly(struct fake *fake, struct fake_region *region)
{
	pthread_barrier_wait(fake->arg);
	usleep(20000);
}

static void *use_and_unload(void *arg)
{
	struct plugin *plugin = arg;
	const struct usrcache_reg *reg;
	struct usrcache *cache;
	struct fake fake;
	struct usrcache_attr attr = fake_attr(&fake);

	fake.on_dereg = dereg_slowly;
	fake.arg = &plugin->destroying;
	if (LOOK_UP(plugin, usrcache_create)(&attr, &cache) ||
	    LOOK_UP(plugin, usrcache_get)(cache, AT(0), PAGE, 0, &reg))
		abort();
	LOOK_UP(plugin, usrcache_put)(cache, reg);
	plugin->err = LOOK_UP(plugin, usrcache_destroy)(cache) ?: dlclose(plugin->library);
	return NULL;
}

/* The fork sleeps in the plugin's handler until the cache is gone. */
TEST(while_another_thread_forks)
{
	struct plugin plugin;

	pthread_barrier_init(&plugin.destroying, NULL, 2);
	for (int round = 0; round < 10; round++) {
		pthread_t thread;
		pid_t pid;

		plugin.library = load(".so");
		ASSERT_NE(NULL, plugin.library);
		ASSERT_EQ(0, pthread_create(&thread, NULL, use_and_unload, &plugin));
		pthread_barrier_wait(&plugin.destroying);
		pid = fork();
		if (!pid)
			_exit(0);
		ASSERT_EQ(pid, waitpid(pid, NULL, 0));
		pthread_join(thread, NULL);
		ASSERT_EQ(0, plugin.err);
	}
}

/* Returns a cache with one idle entry. Its callbacks are the plugin's, and count in @deregs. */
static struct usrcache *cache_of_plugin(void *plugin, int *deregs)
{
	struct usrcache_attr attr = *(struct usrcache_attr *)dlsym(plugin, "plugin_attr");
	struct usrcache *cache;

	attr.ctx = deregs;
	if (usrcache_create(&attr, &cache) || touch(cache, AT(0), PAGE, 0))
		abort();
	return cache;
}

TEST(a_fork_calls_no_callback_that_has_been_unloaded)
{
	void *plugin = load(".callbacks.so");
	struct usrcache *cache;
	int deregs = 0;

	ASSERT_NE(NULL, plugin);
	cache = cache_of_plugin(plugin, &deregs);
	/* That some other library goes is no reason to stop. */
	ASSERT_EQ(0, dlclose(load(".so")));
	EXPECT_TRUE(can_fork());
	EXPECT_EQ(1, deregs);

	ASSERT_EQ(0, touch(cache, AT(0), PAGE, 0) ?: dlclose(plugin));
	EXPECT_TRUE(can_fork());
	EXPECT_EQ(1, deregs);
}

TEST_F(cache, a_shortage_calls_no_callback_that_has_been_unloaded)
{
	void *plugin = load(".callbacks.so");
	struct usrcache *left;
	int deregs = 0;

	ASSERT_NE(NULL, plugin);
	left = cache_of_plugin(plugin, &deregs);
	ASSERT_EQ(0, dlclose(plugin));
	self->fake.reg_error = -ENOMEM;
	EXPECT_EQ(-ENOMEM, touch(self->cache, AT(0), PAGE, 0));
	EXPECT_EQ(0, usrcache_destroy_ex(left, USRCACHE_DESTROY_FORGET));
}

TEST_HARNESS_MAIN
