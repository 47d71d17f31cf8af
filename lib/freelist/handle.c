// SPDX-License-Identifier: MIT
/* Opening and closing handles. A handle is a stack that the program's inlined calls use. */
#include "freelist/freelist.h"
#include "watch/fork.h"

int usrcache_freelist_local_open(struct usrcache_freelist *list,
				 struct usrcache_freelist_local **local)
{
	struct stack *handle;

	if (!list || !local)
		return fail_null("the list or the handle");
	handle = usrc_fork_alloc(sizeof(struct usrcache_freelist *), sizeof(*handle));
	if (!handle)
		return usrc_fail(-ENOMEM,
				 "No memory for a handle: free some, or use usrcache_freelist_get().");
	*list_behind(handle) = list;
	handle->is_handle = true;
	usrc_freelist_lock(list);
	list->nr_handles++;
	usrc_freelist_unlock(list);
	*local = (struct usrcache_freelist_local *)&handle->top;
	return 0;
}

void usrcache_freelist_local_close(struct usrcache_freelist_local *local)
{
	struct stack *handle;

	if (!local)
		return;
	handle = handle_of(local);
	/* One that a child has inherited holds nothing, and its list may be gone. */
	if (handle->is_handle) {
		struct usrcache_freelist *list = *list_behind(handle);

		usrc_freelist_lock(list);
		usrc_stack_empty(list, handle, handle->top.count);
		list->nr_handles--;
		usrc_freelist_unlock(list);
	}
	usrc_fork_free(handle, sizeof(struct usrcache_freelist *), sizeof(*handle));
}
