// SPDX-License-Identifier: MIT
#include "hook.h"

size_t usrc_first_objects;

struct search {
	const char *name, *library;
	size_t objects, copies;
	void *next, *beyond_us;
};

/* As the dynamic linker would, this takes the first definition that every object can see. */
static int search_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;
	bool is_global = search->objects++ < usrc_first_objects;
	bool is_copy = usrc_object_symbol(object, search->library);
	void *addr = is_copy || is_global ? usrc_object_symbol(object, search->name) : NULL;

	(void)size;
	search->copies += is_copy;
	search->next = search->next ?: addr;
	if (!search->beyond_us && !usrc_object_room(object, &usrc_first_objects, 0))
		search->beyond_us = addr;
	return 0;
}

void *usrc_find_symbol(const char *name)
{
	struct search search = { .name = name, .library = name };

	dl_iterate_phdr(search_object, &search);
	return search.copies == 1 ? search.next : NULL;
}

static const struct usrc_obstacle *install(const struct dl_phdr_info *object, struct usrc_hook *hook)
{
	struct search search = { .name = hook->name, .library = hook->library };
	void *const *slot = usrc_object_slot(object, hook->name);

	if (!slot || *slot == hook->ours)
		return NULL;
	dl_iterate_phdr(search_object, &search);
	/* A hook can pass its calls to only one copy, and we cannot tell which this object uses. */
	if (search.copies > 1)
		return USRC_OBSTACLE(TWO_COPIES,
				     "the process has two copies of it, or of libibverbs, as a Python package can bring");
	if (!search.copies || !search.beyond_us)
		return USRC_OBSTACLE(LINKING,
				     "a function that it calls is not in the library that should have it");
	WRITE_ONCE(hook->next, search.next);
	WRITE_ONCE(hook->beyond_us, search.beyond_us);
	if (!usrc_object_rebind(object, hook->name, hook->ours))
		return USRC_OBSTACLE(LINKING, "its table of calls cannot be made writable");
	return NULL;
}

const struct usrc_obstacle *usrc_hook(const struct dl_phdr_info *object, struct usrc_hook *hooks,
				      size_t count)
{
	const struct usrc_obstacle *why_not = NULL;

	for (size_t i = 0; i < count && !why_not; i++)
		why_not = install(object, &hooks[i]);
	return why_not;
}

struct place {
	const void *addr;
	unsigned int flags;
	size_t room;
};

static int find_place(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct place *place = arg;

	(void)size;
	place->room = usrc_object_room(object, place->addr, place->flags);
	return place->room != 0;
}

size_t usrc_find_room(const void *addr, unsigned int flags)
{
	struct place place = { .addr = addr, .flags = flags };

	dl_iterate_phdr(find_place, &place);
	return place.room;
}
