/* SPDX-License-Identifier: MIT */
#ifndef USRCACHE_PATH_H
#define USRCACHE_PATH_H

#include <stddef.h>
#include <stdint.h>
#include <usrcache/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: InfiniBand path records from the Subnet Administrator (SA), cached
 *
 * Every call is thread-safe, and follows the rules in <usrcache/cache.h>.
 * Numbers are in host byte order. In a forked child, closing the parent's port
 * succeeds and all else on it is -EPERM.
 *
 * Only reversible paths are asked for. Threads that miss on the same query share one
 * request to the SA. These events drop a port's cache, and have queries in flight asked
 * again: a change of SM, LID, P_Key or GID, a client re-register, and port up or down.
 *
 * A query is retried if the SA is silent or busy, but not if it has no such record. Each
 * wait varies by a quarter either way. While the SA is wholly silent it gets one retry at
 * a time, and the port is read again before each in case the SM has moved. A reply counts
 * only if its class, versions, method, attribute, transaction, LIDs, partition and service
 * ID agree with a query in flight, and its MTU and rate are valid. Anything else is
 * ignored, as is a request that comes back undelivered.
 */

struct ibv_ah_attr;

/* An open InfiniBand port, with its cache of paths. */
struct usrcache_path_port;

/**
 * enum usrcache_path_transport - How queries reach the SA
 * @USRCACHE_PATH_AUTO: umad if it opens, else UD
 * @USRCACHE_PATH_UMAD: libibumad, which needs access to /dev/infiniband/umadN
 * @USRCACHE_PATH_UD: A verbs UD queue pair, whose Q_Key needs CAP_NET_RAW
 *
 * UD needs its right, for the SA's Q_Key 0x80010000, as long as the port is open. That is
 * because it makes a new queue pair when the SM moves.
 */
enum usrcache_path_transport {
	USRCACHE_PATH_AUTO,
	USRCACHE_PATH_UMAD,
	USRCACHE_PATH_UD,
};

/**
 * struct usrcache_path_attr - Options of a port; zero means the default
 * @size: sizeof(struct usrcache_path_attr)
 * @device: A name such as "mlx5_0". By default, any device but the NVSwitch
 *	bridge of an HGX board, which has no route to other nodes.
 * @port: Counted from 1. By default any, and the first active one for choice.
 * @transport: How queries reach the SA
 * @flags: None are defined
 * @timeout_ms: The limit of a lookup that gives none itself; 10,000
 * @retry_ms: The wait before the first retry; 250. It doubles three times.
 * @window: The most queries in flight, of all threads; 32, and at most 256
 * @expiry_ms: How long a path is kept. By default, until it is invalidated.
 * @absent_ms: How long "no such record" is kept; 1,000, or @expiry_ms if less
 * @max_entries: The most answers kept, of which the oldest goes first; 65,536,
 *	and at most 16,777,216
 *
 * The default port is the first active InfiniBand port, in the order of the adapters'
 * names, or else the first that is not active yet.
 *
 * The NVSwitch bridge of an HGX B200 or later shows as up to four adapters with active
 * ports, often from mlx5_0. It can still be opened by name. Any user recognizes it by its
 * board_id in sysfs, MT_0000001121 (B200) or NVD0000000079 (B300). Root also recognizes it
 * by SMDL=SW_MNG in the PCI vital product data of any function of the card.
 */
struct usrcache_path_attr {
	size_t size;
	const char *device;
	unsigned int port;
	enum usrcache_path_transport transport;
	unsigned int flags;
	unsigned int timeout_ms;
	unsigned int retry_ms;
	unsigned int window;
	unsigned int expiry_ms;
	unsigned int absent_ms;
	size_t max_entries;
};

/**
 * struct usrcache_path_query - Which path; all of it is the cache's key
 * @size: sizeof(struct usrcache_path_query)
 * @service_id: For a QoS policy that tells services apart. By default, none.
 * @dlid: The destination, a unicast LID: 1 to 0xbfff
 * @slid: The source. By default, the port's base LID.
 * @pkey: The partition. By default the SA picks one that both ends are in, and
 *	OpenSM then skips the QoS rules that match on a partition.
 * @flags: None are defined
 */
struct usrcache_path_query {
	size_t size;
	uint64_t service_id;
	uint16_t dlid;
	uint16_t slid;
	uint16_t pkey;
	uint16_t flags;
};

/* Omni-Path's two MTU codes beyond enum ibv_mtu, as in Linux's hfi1 and the fabric manager. */
#define USRCACHE_PATH_MTU_8192	6
#define USRCACHE_PATH_MTU_10240	7

/**
 * struct usrcache_path - A path record
 * @size: sizeof(struct usrcache_path), set by the caller
 * @service_id: That of the query
 * @dgid: The destination's GID, as in the raw member of union ibv_gid
 * @sgid: The source's GID
 * @flow_label: For a global route header
 * @dlid: The destination's LID
 * @slid: The source's LID
 * @pkey: The partition
 * @qos_class: The class that the QoS policy gave
 * @sl: The service level
 * @mtu: An enum ibv_mtu, or on Omni-Path %USRCACHE_PATH_MTU_8192 (6) or
 *	%USRCACHE_PATH_MTU_10240 (7)
 * @rate: An enum ibv_rate
 * @packet_lifetime: A packet lives for 4.096 us times two to this power
 * @hop_limit: For a global route header, which a value above 1 calls for
 * @traffic_class: For a global route header
 * @reversible: 1 if the record also holds from destination to source
 * @preference: The SA's rank for the path; 0 is best
 * @reserved: Zero
 */
struct usrcache_path {
	size_t size;
	uint64_t service_id;
	uint8_t dgid[16];
	uint8_t sgid[16];
	uint32_t flow_label;
	uint16_t dlid;
	uint16_t slid;
	uint16_t pkey;
	uint16_t qos_class;
	uint8_t sl;
	uint8_t mtu;
	uint8_t rate;
	uint8_t packet_lifetime;
	uint8_t hop_limit;
	uint8_t traffic_class;
	uint8_t reversible;
	uint8_t preference;
	uint32_t reserved;
};

/**
 * struct usrcache_path_info - What a port is, and what it has done
 * @size: sizeof(struct usrcache_path_info), set by the caller
 * @device: The device's name
 * @port: The port's number
 * @transport: The one in use, never %USRCACHE_PATH_AUTO
 * @lid: The port's base LID
 * @sm_lid: Where queries go
 * @has_events: 1, or 0 if verbs cannot open the device. The port's attributes
 *	are then compared once a second, which misses a re-register request.
 * @flushes: Times that the whole cache was dropped. When this moves, paths
 *	that the program has copied may be out of date too.
 * @queries: Queries begun, each of which may serve several lookups
 * @shared: Lookups that joined a query in flight
 * @retries: Times that a query was repeated
 * @ignored: Packets that answered no query: late, repeated, foreign or damaged
 */
struct usrcache_path_info {
	size_t size;
	char device[64];
	unsigned int port;
	enum usrcache_path_transport transport;
	uint16_t lid;
	uint16_t sm_lid;
	unsigned int has_events;
	uint64_t flushes;
	uint64_t queries;
	uint64_t shared;
	uint64_t retries;
	uint64_t ignored;
};

/**
 * usrcache_path_open() - Open a port, with an empty cache
 * @attr: Options, or NULL for the defaults
 * @port: Receives the port, which the program's threads should share
 *
 * It sends nothing, and the port need not be active yet.
 *
 * Return: 0; -ENODEV if there is no such port, or no driver for a transport;
 * -EOPNOTSUPP if it is not InfiniBand (RoCE has no SA); -EACCES if the user
 * lacks a transport's right; -EINVAL or -E2BIG for a bad @attr; or the
 * system's error, such as -ENOMEM or -EMFILE. A failure leaves nothing open.
 */
int usrcache_path_open(const struct usrcache_path_attr *attr, struct usrcache_path_port **port);

/**
 * usrcache_path_close() - Release a port, its cache and its descriptor
 * @port: The port, on which no other call may be running; NULL does nothing
 *
 * Return: 0, or -EBUSY and nothing changed if a lookup is found still waiting.
 * That catches a mistake; it is no way to wait for other threads.
 */
int usrcache_path_close(struct usrcache_path_port *port);

/**
 * usrcache_path_resolve() - Get a path from the cache, or else from the SA
 * @port: The port
 * @query: Which path
 * @timeout_ms: How long to wait at most, or 0 for the port's limit
 * @path: Receives the record; unchanged on failure
 *
 * A hit takes no lock and makes no system call, except that it looks for
 * events if nothing has for 100 ms. Signals do not end the wait, and it is not
 * a cancellation point.
 *
 * Return: 0; -ENOENT if the SA has no such record; -ETIMEDOUT if it gave no
 * valid answer in time; -EREMOTEIO if it refused or redirected the query, with its
 * status in the message; -ENETDOWN if the port is not active, or has no SM yet; -EIO
 * if the adapter has failed or gone, after which close the port; -EINVAL or -E2BIG
 * for a bad argument.
 */
int usrcache_path_resolve(struct usrcache_path_port *port, const struct usrcache_path_query *query,
			  unsigned int timeout_ms, struct usrcache_path *path);

/**
 * usrcache_path_resolve_batch() - Get many paths, with a window of queries in flight
 * @port: The port
 * @queries: An array, whose elements all have the same size field
 * @count: The length of each array
 * @timeout_ms: How long the whole call may wait, or 0 for the port's limit
 * @paths: Receives the records; the caller sets each size field alike. May be
 *	NULL, to fill the cache only.
 * @errors: Receives the result of each query; may be NULL
 *
 * A query that fails does not stop the others. But a bad argument anywhere
 * (-EINVAL, -E2BIG) or -ENOMEM fails them all, before anything is sent. Each
 * answer was good at some moment of the call, and the fabric may change between
 * two: the port's count of flushes tells.
 *
 * Return: 0 if all succeeded, else the error of the first that did not, as for
 * usrcache_path_resolve().
 */
int usrcache_path_resolve_batch(struct usrcache_path_port *port,
				const struct usrcache_path_query *queries, size_t count,
				unsigned int timeout_ms, struct usrcache_path *paths, int *errors);

/**
 * usrcache_path_sl() - Get the service level for a destination
 * @port: The port
 * @dlid: The destination; the rest of the query, and the time limit, are default
 * @sl: Receives the service level; unchanged on failure
 *
 * Return: As usrcache_path_resolve().
 */
int usrcache_path_sl(struct usrcache_path_port *port, uint16_t dlid, uint8_t *sl);

/**
 * usrcache_path_ah_attr() - Get a path, as ibv_create_ah() and ibv_modify_qp() take it
 * @port: The port
 * @query: Which path
 * @timeout_ms: How long to wait at most, or 0 for the port's limit
 * @ah_attr: Filled in whole, with a global route if the path or the port needs
 *	one; unchanged on failure
 *
 * Return: As usrcache_path_resolve(), or -EADDRNOTAVAIL if the query's source
 * is not one of this port's LIDs.
 */
int usrcache_path_ah_attr(struct usrcache_path_port *port, const struct usrcache_path_query *query,
			  unsigned int timeout_ms, struct ibv_ah_attr *ah_attr);

/**
 * usrcache_path_invalidate() - Forget paths
 * @port: The port
 * @dlid: Forget every answer about this destination, or about all if it is 0
 *
 * Queries in flight are asked again, so no older answer is cached afterwards.
 *
 * Return: 0, or -EINVAL.
 */
int usrcache_path_invalidate(struct usrcache_path_port *port, uint16_t dlid);

/**
 * usrcache_path_event_fd() - Get a descriptor for poll() or epoll
 * @port: The port
 * @fd: Receives the descriptor, which stays the port's: do not read or close it
 *
 * When it is readable, call usrcache_path_handle_events(). This is optional: it
 * saves the 100 ms for which a hit may outlive an event. The program's own
 * verbs contexts still get every event.
 *
 * Return: 0, or -EINVAL.
 */
int usrcache_path_event_fd(struct usrcache_path_port *port, int *fd);

/**
 * usrcache_path_handle_events() - Look for events now, without waiting for any
 * @port: The port
 *
 * Return: 0, whether or not there were any; -EINVAL; or -EIO if the device has
 * failed or gone, after which stop polling the descriptor and close the port.
 */
int usrcache_path_handle_events(struct usrcache_path_port *port);

/**
 * usrcache_path_get_info() - Describe a port
 * @port: The port
 * @info: Receives the description
 *
 * Return: 0, -EINVAL or -E2BIG.
 */
int usrcache_path_get_info(struct usrcache_path_port *port, struct usrcache_path_info *info);

#ifdef __cplusplus
}
#endif

#endif
