// SPDX-License-Identifier: MIT
/*
 * Open MPI's own cache, the grdma component of its rcache framework, in versions 4.1 and 5.0.
 *
 * Open MPI reaches a component only through pointers to its functions, so we stand in those.
 * That works whether the component is a library of its own or a part of libopen-pal. The structs
 * below are the beginnings of those in opal/mca/mca.h and opal/mca/rcache/rcache.h.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtimes.h"

#define UGNI USRC_OBSTACLE(TRANSPORT, "its ugni transport does not register through libibverbs")

#define COMPONENT "mca_rcache_grdma_component"

#define FLAG_CACHE_BYPASS 1

/* How the cache's user registers memory. */
struct resources {
	const char *name;
	void *data;
	size_t registration_size;
	int (*register_mem)(void *data, void *addr, size_t len, void *registration);
	int (*deregister_mem)(void *data, void *registration);
};

struct module {
	void *component;
	int (*get)(struct module *module, void *addr, size_t len, uint32_t flags, int32_t access,
		   void **registration);
	int (*put)(struct module *module, void *registration);
	void *find;		/* nothing in Open MPI calls it */
	int (*invalidate)(struct module *module, const void *addr, size_t len);
};

struct component {
	int mca_version[3];
	char project[16];
	int project_version[3];
	char framework[32];
	int framework_version[3];
	char name[64];
	int version[3];
	void *functions[4];
	char flags_and_data[72];
	struct module *(*init)(struct resources *resources);
};

/* One user of the cache. They are never freed, and Open MPI makes one for each adapter. */
struct user {
	struct resources theirs;
	bool is_knem;		/* it pins pages without libibverbs */
	struct user *next;
};

static struct user *users;

/* Set as the component is hooked. */
static struct module *(*their_init)(struct resources *resources);
static const int *leave_pinned;
static const bool *leave_pinned_pipeline;
static char version[24];

/* The same for every module of the component. */
static __typeof__(((struct module *)0)->get) their_get;

/* Set while this thread registers something that the cache is not to keep. */
static __thread bool is_bypassing __initial_exec;

static int register_mem(void *data, void *addr, size_t len, void *registration)
{
	const struct usrc_range range = { addr, len }, *outer = usrc_upper_range;
	const struct user *user = data;
	int err;

	if (is_bypassing)
		return user->theirs.register_mem(user->theirs.data, addr, len, registration);
	usrc_entry_add(USRC_OPEN_MPI, registration, registration, range);
	if (user->is_knem)
		usrc_pinned(range);
	usrc_upper_range = &range;
	err = user->theirs.register_mem(user->theirs.data, addr, len, registration);
	usrc_upper_range = outer;
	if (err)
		usrc_entry_remove(registration);
	return err;
}

static int deregister_mem(void *data, void *registration)
{
	const struct user *user = data;

	usrc_entry_remove(registration);
	return user->theirs.deregister_mem(user->theirs.data, registration);
}

static __noinline int get_and_check(struct module *module, void *addr, size_t len, uint32_t flags,
				    int32_t access, void **registration)
{
	uint64_t asked = usrc_entries_now();
	bool was_bypassing = is_bypassing;
	const char *stale;
	int err;

	is_bypassing = flags & FLAG_CACHE_BYPASS;
	while (!(err = their_get(module, addr, len, flags, access, registration)) &&
	       (stale = usrc_entry_reject(*registration, asked))) {
		/* Open MPI refuses a range that begins just where a registration in use does. */
		module->invalidate(module, stale + 1, 1);
		module->put(module, *registration);
	}
	is_bypassing = was_bypassing;
	return err;
}

static int get(struct module *module, void *addr, size_t len, uint32_t flags, int32_t access,
	       void **registration)
{
	if (likely(!(flags & FLAG_CACHE_BYPASS) && usrc_is_clear(addr)))
		return their_get(module, addr, len, flags, access, registration);
	return get_and_check(module, addr, len, flags, access, registration);
}

static struct module *leave_unguarded(struct resources *resources, const struct usrc_obstacle *why)
{
	usrc_report_cache(USRC_OPEN_MPI, version, why);
	return their_init(resources);
}

static struct module *init(struct resources *resources)
{
	struct module *module;
	struct user *user;

	usrc_adopt_new_objects();
	/* Otherwise it deregisters each range as soon as it is done with it. */
	if (*leave_pinned != 1 && !*leave_pinned_pipeline)
		return their_init(resources);
	if (!strcmp(resources->name, "ompi.ugni"))
		return leave_unguarded(resources, UGNI);
	user = calloc(1, sizeof(*user));
	if (!user)
		return leave_unguarded(resources, USRC_OUT_OF_MEMORY);
	user->theirs = *resources;
	user->is_knem = !strcmp(resources->name, "smsc_knem") || !strcmp(resources->name, "vader");
	user->next = __atomic_exchange_n(&users, user, __ATOMIC_RELAXED);

	/* The module takes a copy. */
	resources->data = user;
	resources->register_mem = register_mem;
	resources->deregister_mem = deregister_mem;
	module = their_init(resources);
	*resources = user->theirs;
	if (module) {
		their_get = module->get;
		module->get = get;
		usrc_cache_found(USRC_OPEN_MPI, version);
	}
	return module;
}

static bool is_known(const struct dl_phdr_info *object, const struct component *component)
{
	return usrc_object_room(object, component, PF_W) >= sizeof(*component) &&
	       !strncmp(component->framework, "rcache", sizeof(component->framework)) &&
	       !strncmp(component->name, "grdma", sizeof(component->name)) &&
	       component->framework_version[0] == 3 && usrc_object_room(object, component->init, PF_X);
}

/* Returns NULL, or why the component cannot be guarded. */
static const struct usrc_obstacle *hook_component(const struct dl_phdr_info *object,
						  struct component *component)
{
	const int *pinned = usrc_find_symbol("opal_leave_pinned");
	const bool *pipeline = usrc_find_symbol("opal_leave_pinned_pipeline");

	if (!usrc_find_symbol(COMPONENT) || !pinned || !pipeline)
		return USRC_OBSTACLE(TWO_COPIES, "the process has two copies of it");
	if (!is_known(object, component))
		return USRC_UNKNOWN_LAYOUT;
	snprintf(version, sizeof(version), "%d.%d.%d", component->version[0], component->version[1],
		 component->version[2]);
	leave_pinned = pinned;
	leave_pinned_pipeline = pipeline;
	their_init = component->init;
	component->init = init;
	return NULL;
}

bool usrc_openmpi_adopt(const struct dl_phdr_info *object)
{
	struct component *component = usrc_object_symbol(object, COMPONENT);
	const struct usrc_obstacle *why_not = NULL;

	if (component && component->init != init && usrc_guard_prepare(USRC_OPEN_MPI))
		why_not = hook_component(object, component);
	if (why_not)
		usrc_report_cache(USRC_OPEN_MPI, NULL, why_not);
	/* Its other transports register through UCX or libfabric. */
	return usrc_object_symbol(object, "mca_btl_openib_component");
}
