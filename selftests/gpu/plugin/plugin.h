/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef GPU_PLUGIN_H
#define GPU_PLUGIN_H

#include <usrcache/memory.h>

/*
 * Makes the plugin's cache, with @provider or else its own for CUDA, and leaves it an idle entry
 * at @addr. *@registered follows the number of its registrations.
 */
int plugin_use(const struct usrcache_provider *provider, void *addr, int *registered);
int plugin_end(void);

/* The program has this. If it is set, the plugin's constructor calls it. */
extern void (*while_plugin_loads)(void);

#endif
