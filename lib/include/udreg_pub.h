/* SPDX-License-Identifier: MIT */
#ifndef UDREG_PUB_H
#define UDREG_PUB_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Cray's UDREG calls
 *
 * The calls of Cray's UDREG, over the usrcache registration cache. Programs
 * written for UDREG compile against this header, but Cray's own is not public,
 * so its binaries must be rebuilt. After a failure, usrcache_last_error() says more.
 *
 * Registrations are rounded to pages. They are never merged, because this layer cannot
 * see their rights. One that would exceed max_entries ends with its last reference.
 *
 * Callbacks run only within these calls. Towards fork() and the process's other caches,
 * a UDREG cache thus acts as one with %USRCACHE_DEFER_DEREG.
 */

#define UDREG_MAX_CACHENAME_LEN 128

/* What device_reg_func returns for a failure that evicting would not cure. */
#define UDREG_DEVICE_REG_FAILED ((void *)-1L)

/* Accepted, and without effect: the module is used whenever it is there. */
#define UDREG_CC_MODE_USE_KERNEL_CACHE	0x1
/* UDREG_Unregister() leaves an entry cached. */
#define UDREG_CC_MODE_USE_LAZY_DEREG	0x2
/* Accepted, and always in force: no more than max_entries are ever kept. */
#define UDREG_CC_MODE_USE_EVICT_W_UNREG	0x4
/* Accepted, and without effect: huge pages need no special care. */
#define UDREG_CC_MODE_USE_LARGE_PAGES	0x8

/* The same modes, as they are also spelled. */
#define UDREG_CC_MODE_LAZY_DEREG	UDREG_CC_MODE_USE_LAZY_DEREG
#define UDREG_CC_MODE_EVICT_W_UNREG	UDREG_CC_MODE_USE_EVICT_W_UNREG
#define UDREG_CC_MODE_LARGE_PAGES	UDREG_CC_MODE_USE_LARGE_PAGES

typedef enum udreg_return {
	UDREG_RC_SUCCESS,
	UDREG_RC_INVALID_PARAM,
	UDREG_RC_NO_SPACE,
	UDREG_RC_NO_MATCH,
	UDREG_RC_ERROR_RESOURCE,
	UDREG_RC_ERROR_NO_DEVICE,
} udreg_return_t;

typedef enum udreg_stat {
	UDREG_STAT_CACHE_HIT,
	UDREG_STAT_CACHE_MISS,
	UDREG_STAT_CACHE_EVICTED,
} udreg_stat_t;

/**
 * struct udreg_cache_attr - How to make a cache; it never grows
 * @cache_name: Unique in the process.
 * @max_entries: How many registrations to keep; 0 is the default of usrcache.
 * @modes: UDREG_CC_MODE_*
 * @debug_mode: Not read; see USRCACHE_LOG.
 * @debug_rank: Not read.
 * @reg_context: For @device_reg_func.
 * @dreg_context: For @device_dereg_func.
 * @destructor_context: For @destructor_callback.
 * @device_reg_func: Runs on the thread that asked. Returns the entry's
 *                   device_data, NULL for a shortage, or UDREG_DEVICE_REG_FAILED.
 * @device_dereg_func: Gets the entry's current device_data, unless that is NULL.
 * @destructor_callback: Runs last in UDREG_CacheDestroy(). May be NULL.
 */
struct udreg_cache_attr {
	char cache_name[UDREG_MAX_CACHENAME_LEN];
	uint32_t max_entries;
	uint32_t modes;
	uint32_t debug_mode;
	uint32_t debug_rank;
	void *reg_context;
	void *dreg_context;
	void *destructor_context;
	void *(*device_reg_func)(void *addr, uint64_t len, void *ctx);
	uint32_t (*device_dereg_func)(void *device_data, void *ctx);
	void (*destructor_callback)(void *ctx);
};

/**
 * struct udreg_entry - A registration
 * @device_data: From device_reg_func. The holder may overwrite it.
 */
struct udreg_entry {
	void *device_data;
};

typedef struct udreg_cache_attr udreg_cache_attr_t;
typedef struct udreg_entry udreg_entry_t;
typedef struct udreg_cache *udreg_cache_handle_t;

/**
 * UDREG_CacheCreate() - Make a named cache
 * @attr: Its name, callbacks and settings.
 *
 * Return: SUCCESS; ERROR_RESOURCE, with nothing changed, if the name is taken or
 * memory is short; ERROR_NO_DEVICE if USRCACHE_MONITOR demands a missing module;
 * INVALID_PARAM.
 */
udreg_return_t UDREG_CacheCreate(const udreg_cache_attr_t *attr);

/**
 * UDREG_CacheAccess() - Open a cache by name
 * @cache_name: As given to UDREG_CacheCreate().
 * @handle: Receives the cache.
 *
 * Return: SUCCESS, NO_MATCH or INVALID_PARAM.
 */
udreg_return_t UDREG_CacheAccess(const char *cache_name, udreg_cache_handle_t *handle);

/**
 * UDREG_CacheRelease() - Undo one UDREG_CacheAccess()
 * @handle: The cache.
 *
 * The last release deregisters the idle entries and frees the name. After it,
 * only UDREG_CacheDestroy() runs callbacks.
 *
 * Return: SUCCESS or INVALID_PARAM.
 */
udreg_return_t UDREG_CacheRelease(udreg_cache_handle_t handle);

/**
 * UDREG_CacheDestroy() - Deregister everything, held or not, and free the cache
 * @handle: The cache, released or not.
 *
 * Return: SUCCESS; INVALID_PARAM; ERROR_RESOURCE from inside a callback.
 */
udreg_return_t UDREG_CacheDestroy(udreg_cache_handle_t handle);

/**
 * UDREG_Register() - Find or make a registration, and take a reference
 * @handle: The cache.
 * @addr: The first byte, at any alignment.
 * @len: How many bytes.
 * @entry: Receives the registration.
 *
 * If device_reg_func returns NULL, idle entries are evicted and it is called again.
 *
 * Return: SUCCESS; NO_SPACE if no idle entry was left; INVALID_PARAM for anything else.
 */
udreg_return_t UDREG_Register(udreg_cache_handle_t handle, void *addr, uint64_t len,
			      udreg_entry_t **entry);

/**
 * UDREG_DecrRefcount() - Drop a reference, and leave the entry cached
 * @handle: The cache.
 * @entry: From UDREG_Register().
 *
 * Return: SUCCESS or INVALID_PARAM.
 */
udreg_return_t UDREG_DecrRefcount(udreg_cache_handle_t handle, udreg_entry_t *entry);

/**
 * UDREG_Unregister() - Drop a reference, and without LAZY_DEREG deregister at the last
 * @handle: The cache.
 * @entry: From UDREG_Register().
 *
 * Return: SUCCESS or INVALID_PARAM.
 */
udreg_return_t UDREG_Unregister(udreg_cache_handle_t handle, udreg_entry_t *entry);

/**
 * UDREG_Evict() - Deregister one idle entry
 * @handle: The cache.
 *
 * Return: SUCCESS, NO_MATCH if none is idle, or INVALID_PARAM.
 */
udreg_return_t UDREG_Evict(udreg_cache_handle_t handle);

/**
 * UDREG_GetStat() - Read a counter
 * @handle: The cache.
 * @stat: Which.
 * @value: Receives it.
 *
 * Return: SUCCESS or INVALID_PARAM.
 */
udreg_return_t UDREG_GetStat(udreg_cache_handle_t handle, udreg_stat_t stat, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
