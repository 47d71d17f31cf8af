// SPDX-License-Identifier: MIT
/* A plugin that links the library statically, and so takes it along when it is unloaded. */
#include <dlfcn.h>
#include <limits.h>

#include "fixture.h"

#define LOOK_UP(plugin, name) ((__typeof__(&name))dlsym((plugin)->library, #name))

struct plugin {
	void *library;
	pthread_barrier_t destroying;
	int err;
};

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
	char path[PATH_MAX] = "";
	struct plugin plugin;

	ASSERT_LT(0, readlink("/proc/self/exe", path, sizeof(path) - sizeof(".so")));
	memcpy(path + strlen(path), ".so", sizeof(".so"));
	pthread_barrier_init(&plugin.destroying, NULL, 2);
	for (int round = 0; round < 10; round++) {
		pthread_t thread;
		pid_t pid;

		plugin.library = dlopen(path, RTLD_NOW);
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

TEST_HARNESS_MAIN
