// SPDX-License-Identifier: GPL-2.0-only
/* Each kind of CUDA memory, on a GPU and on the stand-in. */
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "core/util.h"
#include "cuda_mapping.h"
#include "rig.h"

#define LEN (4 * MIB)
#define ROUNDS 6

static void must_be_cacheable(char *addr, size_t len)
{
	struct usrcache_allocation allocation;
	uint64_t id;

	must_equal(0, query(addr + len / 2, &allocation));
	must_equal(0, allocation.flags);
	must_equal(addr, allocation.addr);
	must_equal(len, allocation.len);
	must_equal(0, provider->identify(provider->ctx, addr, &id));
	must_equal(allocation.id, id);
}

/* The range must be new to the cache, and then a hit. */
static void send_twice(char *addr, size_t len, unsigned int seed)
{
	uint64_t hits = stats().device_hits;

	must_be_cacheable(addr, len);
	send_checked(addr + len / 2, len / 4, seed);
	must_equal(hits, stats().device_hits);
	send_checked(addr, len, seed);
	must_equal(hits + 1, stats().device_hits);
}

/* In even rounds the pool keeps its pages. In odd ones, synchronizing lets it give them back. */
static void pool_allocation_at_the_same_address(void)
{
	unsigned int reused = 0;
	char *addr, *last = NULL;

	start();
	for (unsigned int round = 0; round < ROUNDS; round++) {
		addr = pool_alloc(LEN, NULL);
		must_call(cuCtxSynchronize);
		reused += addr == last;
		fill(addr, LEN, round);
		send_twice(addr, LEN, round);
		must_call(cuMemFreeAsync, (uintptr_t)addr, NULL);
		if (round % 2)
			must_call(cuCtxSynchronize);
		last = addr;
	}
	must_equal(0, usrcache_progress(cache));
	must_equal(0, stats().entries);
	need_reuse(reused);
}

static void graph_allocation_is_never_cached(void)
{
	void *stream, *graph, *executable;
	char *addr;

	start();
	must_call(cuStreamCreate, &stream, 0);
	must_call(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	addr = pool_alloc(LEN, stream);
	must_call(cuStreamEndCapture, stream, &graph);
	must_call(cuGraphInstantiateWithFlags, &executable, graph, 0);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		must_call(cuGraphLaunch, executable, stream);
		must_call(cuCtxSynchronize);
		fill(addr, LEN, round);
		send_checked(addr, LEN, round);
		must_call(cuMemFreeAsync, (uintptr_t)addr, stream);
		must_call(cuCtxSynchronize);
		must_call(cuDeviceGraphMemTrim, 0);
	}
	must_equal(ROUNDS, stats().device_uncached);
}

static void mapping_that_fills_its_reservation_is_replaced(void)
{
	size_t len;
	char *addr;

	start();
	len = granule();
	addr = reserve(len);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		map_new_pages(addr, len);
		fill(addr, len, round);
		send_twice(addr, len, round);
		unmap(addr, len);
	}
}

/* Three mappings, with a hole at each end of their reservation. */
static void one_mapping_of_several_is_replaced(void)
{
	size_t len;
	char *addr;

	start();
	len = granule();
	addr = reserve(5 * len) + len;
	for (size_t i = 0; i < 3; i++)
		map_new_pages(addr + i * len, len);
	fill(addr, 3 * len, 1);
	for (size_t i = 0; i < 3; i++)
		send_twice(addr + i * len, len, 1);

	unmap(addr + len, len);
	map_new_pages(addr + len, len);
	fill(addr + len, len, 2);
	send_twice(addr + len, len, 2);
	send_checked(addr, len, 1);
	send_checked(addr + 2 * len, len, 1);
	must_equal(4 + 2, stats().device_hits);

	/* A range that spans all three goes with any of them, though its ends are the same. */
	for (unsigned int seed = 3; seed <= 5; seed++) {
		unmap(addr + len, len);
		map_new_pages(addr + len, len);
		fill(addr, 3 * len, seed);
		send_checked(addr, 3 * len, seed);
		send_checked(addr, 3 * len, seed);
	}
	must_equal(4 + 2 + 3, stats().device_hits);
	if (need_dmabuf())
		must_equal(0, export_checked(addr + len - 9, len + 99, 5));
}

/* This fails if a buffer ID belongs to the pages, and not to their mapping. */
static void same_pages_are_mapped_further_on(void)
{
	struct usrcache_allocation before, after;
	unsigned long long handle;
	size_t len;
	char *addr;

	start();
	len = 2 * granule();
	addr = reserve(2 * len);
	handle = create_pages(len);
	map(addr, len, handle);
	fill(addr, len, 1);
	send_twice(addr, len, 1);
	must_equal(0, query(addr + len / 2, &before));
	unmap(addr, len);

	map(addr + len / 2, len, handle);
	fill(addr + len / 2, len, 2);
	send_checked(addr + len / 2, len / 2, 2);
	must_equal(0, query(addr + len / 2, &after));
	must(before.id != after.id);
}

static void shareable_handles_are_imported_at_the_same_address(void)
{
	size_t len;
	char *addr;

	start();
	len = granule();
	addr = reserve(len);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		unsigned long long imported, handle = create_pages(len);
		int fd;

		must_call(cuMemExportToShareableHandle, &fd, handle,
			  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
		must_call(cuMemImportFromShareableHandle, &imported, (void *)(intptr_t)fd,
			  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
		map(addr, len, imported);
		fill(addr, len, round);
		send_twice(addr, len, round);
		unmap(addr, len);
		must_call(cuMemRelease, imported);
		must_call(cuMemRelease, handle);
		close(fd);
	}
}

/* Sends the handle of a new allocation for each byte that it is sent. */
static void export_allocations(int socket)
{
	struct cuda_ipc_handle handle = { 0 };
	char byte;

	start_gpu();
	while (read(socket, &byte, 1) == 1) {
		must_call(cuIpcGetMemHandle, &handle, (uintptr_t)gpu->alloc(LEN));
		must_equal(sizeof(handle), write(socket, &handle, sizeof(handle)));
	}
	_exit(0);
}

static void ipc_handles_are_opened_at_the_same_address(void)
{
	unsigned long long addr, last = 0;
	unsigned int reused = 0;
	int sockets[2], status;

	must_equal(0, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	if (!fork()) {
		close(sockets[0]);
		export_allocations(sockets[1]);
	}
	close(sockets[1]);
	start();
	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct cuda_ipc_handle handle;

		must_equal(1, write(sockets[0], "", 1));
		must_equal(sizeof(handle), read(sockets[0], &handle, sizeof(handle)));
		must_call(cuIpcOpenMemHandle_v2, &addr, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
		reused += addr == last;
		fill((char *)(uintptr_t)addr, LEN, round);
		send_twice((char *)(uintptr_t)addr, LEN, round);
		must_call(cuIpcCloseMemHandle, addr);
		last = addr;
	}
	close(sockets[0]);
	must(wait(&status) > 0);
	must_equal(0, status);
	need_reuse(reused);
}

static void *send_with_no_context(void *addr)
{
	void *context;

	send_twice(addr, LEN, 1);
	if (need_dmabuf())
		must_equal(0, export_checked(addr, LEN, 1));
	must_call(cuCtxGetCurrent, &context);
	must(!context);
	return NULL;
}

static void on_another_thread(char *addr)
{
	pthread_t thread;

	fill(addr, LEN, 1);
	must_equal(0, pthread_create(&thread, NULL, send_with_no_context, addr));
	must_equal(0, pthread_join(thread, NULL));
}

static void thread_has_no_context(void)
{
	start();
	on_another_thread(gpu->alloc(LEN));
}

static void thread_and_mapping_have_no_context(void)
{
	char *addr;

	start();
	if (LEN % granule())
		skip("the GPU's pages are too large");
	addr = reserve(LEN);
	map_new_pages(addr, LEN);
	on_another_thread(addr);
}

static bool has_sync_memops(char *addr)
{
	unsigned int value = 0;

	must_call(cuPointerGetAttribute, &value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (uintptr_t)addr);
	return value;
}

static void copies_are_made_synchronous(void)
{
	unsigned int before, after;
	size_t len;
	char *addr;

	start();
	must_call(cuCtxGetFlags, &before);
	addr = gpu->alloc(LEN);
	fill(addr, LEN, 1);
	must(!has_sync_memops(addr));
	send_checked(addr + MIB, MIB, 1);
	must(has_sync_memops(addr));
	must_call(cuCtxGetFlags, &after);
	must_equal(before, after);

	len = granule();
	addr = reserve(len);
	map_new_pages(addr, len);
	fill(addr, len, 2);
	send_twice(addr, len, 2);
	must_call(cuCtxGetFlags, &after);
	must_equal(before, after & ~CU_CTX_SYNC_MEMOPS);
	if (driver_has("cuCtxSetFlags"))
		must(after & CU_CTX_SYNC_MEMOPS || has_sync_memops(addr));
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The two take turns, and each is given its fastest turn. */
static void hit_beside_a_bare_query(void)
{
	const unsigned int turns = 20, calls = standin ? 1000 : 100000;
	__typeof__(&cuPointerGetAttribute) ask;
	double hit = 1e9, bare = 1e9;
	int errors = 0;
	char *addr;

	start();
	ask = driver_symbol("cuPointerGetAttribute");
	addr = gpu->alloc(LEN);
	fill(addr, LEN, 1);
	send_checked(addr, LEN, 1);
	for (unsigned int turn = 0; turn < turns; turn++) {
		const struct usrcache_reg *reg = NULL;
		double begin = now(), middle, end;
		unsigned long long id;

		for (unsigned int i = 0; i < calls; i++)
			errors |= ask(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)addr);
		middle = now();
		for (unsigned int i = 0; i < calls; i++) {
			errors |= usrcache_get(cache, addr, LEN, USRCACHE_LOCAL_WRITE, &reg);
			usrcache_put(cache, reg);
		}
		end = now();
		bare = middle - begin < bare * calls ? (middle - begin) / calls : bare;
		hit = end - middle < hit * calls ? (end - middle) / calls : hit;
	}
	must_equal(0, errors);
	must_equal(turns * calls, stats().device_hits);
	printf("# get and put: %.1f ns, bare query: %.1f ns, ratio %.2f%s\n", hit, bare,
	       hit / bare, standin ? " (a stand-in's, which says nothing of a GPU)" : "");
}

/* Each line of a device's "resource" has the bounds of a BAR. One of 64 bits is followed by zeroes. */
static uint64_t bar1_bytes(void)
{
	char bus_id[32], path[80], line[128] = "", *rest;
	uint64_t first = 0, last = 0;
	FILE *file;

	must_call(cuDeviceGetPCIBusId, bus_id, sizeof(bus_id), 0);
	for (char *c = bus_id; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/resource", bus_id);
	file = fopen(path, "r");
	if (!file)
		return 0;
	must(fgets(line, sizeof(line), file));
	for (int number = 1; number <= 2 && !last; number++) {
		must(fgets(line, sizeof(line), file));
		first = strtoull(line, &rest, 16);
		last = strtoull(rest, NULL, 16);
	}
	fclose(file);
	return last ? last - first + 1 : 0;
}

/* The rig's cache has a limit set, so this makes one that has not. */
static void limit_follows_the_gpu(void)
{
	struct usrcache_attr attr = { .size = sizeof(attr), .providers = &provider, .nr_providers = 1 };
	struct usrcache_stats seen = { .size = sizeof(seen) };
	struct usrcache *own;
	struct usrcache_allocation allocation;
	const struct usrcache_reg *reg;
	uint64_t window;
	size_t bytes;
	char *addr;

	start();
	addr = pool_alloc(LEN, NULL);
	must_call(cuCtxSynchronize);
	must_call(cuDeviceTotalMem_v2, &bytes, 0);
	window = bar1_bytes();
	printf("# the GPU has %zu bytes, and a window of %llu\n", bytes, (unsigned long long)window);
	must_equal(0, query(addr, &allocation));
	must_equal(bytes, allocation.device_bytes);
	must_equal(window, allocation.window_bytes);
	must(device->create(&attr, &own));
	must_equal(0, usrcache_get(own, addr, LEN, 0, &reg));
	usrcache_put(own, reg);
	must_equal(0, usrcache_get_stats(own, &seen));
	must_equal(window ? min_size(bytes, window / 4 * 3) : bytes, seen.max_device_bytes);
	must_equal(0, usrcache_destroy(own));
}

const struct test_case cuda_cases[] = {
	SENDING_CASE(pool_allocation_at_the_same_address),
	SENDING_CASE(graph_allocation_is_never_cached),
	SENDING_CASE(mapping_that_fills_its_reservation_is_replaced),
	SENDING_CASE(one_mapping_of_several_is_replaced),
	SENDING_CASE(same_pages_are_mapped_further_on),
	SENDING_CASE(shareable_handles_are_imported_at_the_same_address),
	SENDING_CASE(ipc_handles_are_opened_at_the_same_address),
	SENDING_CASE(thread_has_no_context),
	SENDING_CASE(thread_and_mapping_have_no_context),
	CASE(copies_are_made_synchronous),
	CASE(limit_follows_the_gpu),
	CASE(hit_beside_a_bare_query),
	{}
};
