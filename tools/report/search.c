// SPDX-License-Identifier: MIT
/*
 * Each entry is opened through its folder's descriptor, so that a symbolic link which replaces a
 * folder during the search leads nowhere. nftw() and fts_open() go by paths or change the working
 * folder, and the second holds all of a folder's names at once.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/array.h"
#include "search.h"
#include "tally.h"

#define MAX_DEPTH 16

/*
 * Names are visited in order, so that the same files give the same output. When the folders that
 * are open have more names than fit in this much memory, they are read and sorted in batches.
 */
#define MAX_HELD_BYTES	(8 << 20)
#define BYTES_PER_NAME	32	/* besides its text */

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct walk {
	const struct search *search;
	bool descends, has_ended;
	struct tally named;	/* the folders that the caller named, by device and inode */
	uint64_t entries, folders;
	size_t held_bytes;
	char path[PATH_MAX];
};

struct named_folder {
	struct tally_row row;
	bool was_read;
};

struct folder {
	DIR *stream;
	int depth;
	uint64_t number;
	size_t path_length;	/* up to where the name of an entry goes */
};

struct batch {
	char **names;
	size_t n_names, bytes;
};

static int read_folder(struct walk *walk, int fd, int depth);

static bool has_report_name(const char *name)
{
	return !fnmatch("*.json", name, 0);
}

/* The path is only for messages, so it may be cut short. Returns its new length. */
static size_t set_path(struct walk *walk, size_t offset, const char *text)
{
	snprintf(walk->path + offset, sizeof(walk->path) - offset, "%s", text);
	return offset + strlen(walk->path + offset);
}

static void count_entry(struct walk *walk, bool is_folder)
{
	if (walk->search->progress)
		progress_count(walk->search->progress, is_folder);
	if (++walk->entries == walk->search->max_entries)
		walk->has_ended = true;
}

static void visit(struct walk *walk, struct job_file *file)
{
	if (!walk->search->visit(walk->search->context, file))
		walk->has_ended = true;
	json_decref(file->root);
}

static void leave_out(struct walk *walk, struct job_file *file, const char *what, int err)
{
	reject_unread(file, "%s: %s", what, strerror(err));
	visit(walk, file);
}

/* Reads the folder that @fd is, or says why not. If @fd is negative, errno says why. */
static void enter(struct walk *walk, struct job_file *folder, int fd, int depth)
{
	const size_t length = strlen(walk->path);
	const int err = fd < 0 ? errno : -read_folder(walk, fd, depth);

	walk->path[length] = '\0';
	if (err)
		leave_out(walk, folder, "the folder cannot be listed", err);
}

static void descend(struct walk *walk, const struct folder *parent, const char *name,
		    struct job_file *folder)
{
	const struct tally_key key = inode_key(&folder->status);

	/* A folder that the caller has named too is read in its own turn. */
	if (tally_find(&walk->named, &key))
		return;
	if (parent->depth == MAX_DEPTH) {
		reject_unread(folder, "the folder is more than %d levels down", MAX_DEPTH);
		visit(walk, folder);
		return;
	}
	enter(walk, folder, openat(dirfd(parent->stream), name, FOLDER_FLAGS | O_NOFOLLOW),
	      parent->depth + 1);
}

static void read_entry(struct walk *walk, const struct folder *folder, const char *name)
{
	struct job_file file = { .path = walk->path, .folder = folder->number, .status.st_uid = NO_OWNER };
	const int fd = dirfd(folder->stream);

	set_path(walk, folder->path_length, name);
	if (fstatat(fd, name, &file.status, AT_SYMLINK_NOFOLLOW)) {
		leave_out(walk, &file, "it cannot be opened", errno);
	} else if (walk->descends && S_ISDIR(file.status.st_mode)) {
		descend(walk, folder, name, &file);
	} else if (has_report_name(name) && (folder->depth || !walk->search->only_below)) {
		job_file_load(&file, fd, name, !walk->descends);
		count_entry(walk, false);
		visit(walk, &file);
	}
}

/* A hidden folder may be a file system's snapshot of the reports that lie beside it. */
static bool is_wanted(const struct walk *walk, const struct dirent *entry)
{
	if (entry->d_name[0] == '.')
		return false;
	return has_report_name(entry->d_name) ||
	       (walk->descends && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN));
}

/* Returns 1 if the folder may have more names, 0 at its end, or a negative errno. */
static int fill_batch(const struct walk *walk, DIR *stream, struct batch *batch)
{
	while (!batch->n_names || walk->held_bytes + batch->bytes < MAX_HELD_BYTES) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(stream);
		if (!entry)
			return -errno;
		if (is_wanted(walk, entry)) {
			APPEND(batch->names, batch->n_names, copy_text(entry->d_name));
			batch->bytes += strlen(entry->d_name) + BYTES_PER_NAME;
		}
	}
	return 1;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static int read_batch(struct walk *walk, const struct folder *folder)
{
	struct batch batch = {};
	const int more = fill_batch(walk, folder->stream, &batch);

	if (batch.n_names)
		qsort(batch.names, batch.n_names, sizeof(*batch.names), compare_names);
	walk->held_bytes += batch.bytes;
	for (size_t i = 0; i < batch.n_names; i++) {
		if (!walk->has_ended)
			read_entry(walk, folder, batch.names[i]);
		free(batch.names[i]);
	}
	walk->held_bytes -= batch.bytes;
	free(batch.names);
	return walk->has_ended ? 0 : more;
}

/* Closes @fd, whose path is in @walk. Returns 0 or a negative errno. */
static int read_folder(struct walk *walk, int fd, int depth)
{
	struct folder folder = { .depth = depth, .number = walk->folders++, .path_length = strlen(walk->path) };
	int result;

	folder.stream = fdopendir(fd);
	if (!folder.stream) {
		result = -errno;
		close(fd);
		return result;
	}
	if (folder.path_length && walk->path[folder.path_length - 1] != '/')
		folder.path_length = set_path(walk, folder.path_length, "/");
	count_entry(walk, true);
	do
		result = read_batch(walk, &folder);
	while (result > 0);
	closedir(folder.stream);
	return result;
}

int search_folder(const struct search *search, const char *folder)
{
	struct walk walk = { .search = search };
	const int fd = open(folder, FOLDER_FLAGS);

	return fd < 0 ? -errno : read_folder(&walk, fd, 0);
}

/*
 * A shell's pattern matches links too. One that a user had aimed at the root of a large file
 * system would keep the search busy for hours. So this checks each component of @path.
 */
static bool has_untrusted_link(const char *path, struct stat *link)
{
	char *start = copy_text(path);
	bool found = false;
	struct stat target;

	for (size_t end = strlen(start); end && !found; end--) {
		if (start[end] && start[end] != '/')
			continue;
		start[end] = '\0';
		found = !lstat(start, link) && S_ISLNK(link->st_mode) && !stat(start, &target) &&
			!may_follow(link, &target);
	}
	free(start);
	return found;
}

/* Returns the record of the folder at @file's path, or NULL and an error in @file. */
static struct named_folder *look_up(struct walk *walk, struct job_file *file)
{
	struct tally_key key;

	if (has_untrusted_link(file->path, &file->status)) {
		reject_unread(file, UNTRUSTED_LINK);
		return NULL;
	}
	if (stat(file->path, &file->status)) {
		file->status.st_uid = NO_OWNER;
		reject_unread(file, "the folder cannot be listed: %s", strerror(errno));
		return NULL;
	}
	key = inode_key(&file->status);
	return tally_get(&walk->named, &key, sizeof(struct named_folder), NULL);
}

void search_trees(const struct search *search, char *const *folders, size_t n_folders)
{
	struct walk walk = { .search = search, .descends = true };

	/* All are recorded first, since a later one may lie inside an earlier one. */
	for (size_t i = 0; i < n_folders; i++)
		look_up(&walk, &(struct job_file){ .path = folders[i] });

	for (size_t i = 0; i < n_folders && !walk.has_ended; i++) {
		struct job_file folder = { .path = folders[i] };
		struct named_folder *named = look_up(&walk, &folder);

		if (!named) {
			visit(&walk, &folder);
		} else if (!named->was_read) {
			named->was_read = true;
			set_path(&walk, 0, folders[i]);
			enter(&walk, &folder, open(folders[i], FOLDER_FLAGS), 0);
		}
	}
	tally_release(&walk.named);
}
