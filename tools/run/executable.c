// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "executable.h"

/* The kernel reads this much of a script, and follows this many interpreters. */
#define SCRIPT_HEAD_BYTES	256
#define MAX_INTERPRETERS	5

#define OUR_ELF_CLASS (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)

static int check_executable(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return -errno;
	if (S_ISDIR(file.st_mode))
		return -EISDIR;
	return S_ISREG(file.st_mode) && !access(path, X_OK) ? 0 : -EACCES;
}

int find_executable(const char *name, char path[PATH_MAX])
{
	const char *folder = getenv("PATH") ?: "/bin:/usr/bin";
	int result = -ENOENT;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? check_executable(path) :
									  -ENAMETOOLONG;
	do {
		const int length = (int)strcspn(folder, ":");

		/* An empty folder stands for the current one. */
		if (snprintf(path, PATH_MAX, "%.*s/%s", length ?: 1, length ? folder : ".",
			     name) < PATH_MAX) {
			const int err = check_executable(path);

			if (!err)
				return 0;
			/* A folder that we may not search does not count as a find. */
			if (err == -EACCES && !access(path, F_OK))
				result = err;
		}
		folder += length;
	} while (*folder++);
	return result;
}

/* The kernel gives a script nothing, whatever its mode. */
static bool is_script(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char head[2];
	bool script;

	if (fd < 0)
		return false;
	script = read(fd, head, sizeof(head)) == sizeof(head) && !memcmp(head, "#!", 2);
	close(fd);
	return script;
}

/* Without the group's right to execute, the set-gid bit asks for mandatory locking instead. */
#define SET_GID (S_ISGID | 0010)

bool gains_privileges(const char *path)
{
	bool changes_ids, has_capabilities;
	struct statvfs mount;
	struct stat file;

	if (stat(path, &file))
		return false;
	changes_ids = (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
		      ((file.st_mode & SET_GID) == SET_GID && file.st_gid != getgid());
	has_capabilities = getuid() && getxattr(path, "security.capability", NULL, 0) > 0;

	if (changes_ids && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		changes_ids = false;
	return (changes_ids || has_capabilities) && !is_script(path) &&
	       !statvfs(path, &mount) && !(mount.f_flag & ST_NOSUID);
}

/* Linkers make far fewer of each. We read them at once, since every rank waits for this. */
#define MAX_SEGMENTS		64
#define MAX_DYNAMIC_ENTRIES	256

typedef ElfW(Ehdr) elf_header;
typedef ElfW(Phdr) program_header;
typedef ElfW(Dyn) dynamic_entry;

struct elf {
	program_header segments[MAX_SEGMENTS];		/* those unused are zero */
	dynamic_entry dynamic[MAX_DYNAMIC_ENTRIES + 1];	/* ends with a zero tag */
	int fd;
};

static bool read_at(int fd, void *to, size_t size, uint64_t offset)
{
	return pread(fd, to, size, (off_t)offset) == (ssize_t)size;
}

static const program_header *find_segment(const struct elf *elf, uint32_t type)
{
	for (size_t i = 0; i < MAX_SEGMENTS; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

static const dynamic_entry *find_entry(const struct elf *elf, long tag)
{
	for (const dynamic_entry *entry = elf->dynamic; entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry;
	return NULL;
}

static bool read_elf(struct elf *elf)
{
	const program_header *dynamic;
	elf_header header;

	if (!read_at(elf->fd, &header, sizeof(header), 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != OUR_ELF_CLASS ||
	    header.e_phnum > MAX_SEGMENTS ||
	    !read_at(elf->fd, elf->segments, header.e_phnum * sizeof(program_header), header.e_phoff))
		return false;
	dynamic = find_segment(elf, PT_DYNAMIC);
	return !dynamic || read_at(elf->fd, elf->dynamic,
				   min_size(dynamic->p_filesz, MAX_DYNAMIC_ENTRIES * sizeof(dynamic_entry)),
				   dynamic->p_offset);
}

static bool is_static_elf(int fd)
{
	struct elf elf = { .fd = fd };

	/* The loader itself can be run. It has no interpreter, but it has a soname. */
	return read_elf(&elf) && !find_segment(&elf, PT_INTERP) && !find_entry(&elf, DT_SONAME);
}

bool is_linked_statically(const char *path)
{
	char head[SCRIPT_HEAD_BYTES + 1];

	for (int i = 0; i <= MAX_INTERPRETERS; i++) {
		/* An interpreter may be any file, even a FIFO. */
		const int fd = check_executable(path) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
		ssize_t length;
		bool is_static;
		char *name;

		if (fd < 0)
			break;
		is_static = is_static_elf(fd);
		length = read(fd, head, SCRIPT_HEAD_BYTES);
		close(fd);
		if (length < 2 || memcmp(head, "#!", 2) != 0)
			return is_static;
		head[length] = '\0';
		name = head + 2 + strspn(head + 2, " \t");
		name[strcspn(name, " \t\n")] = '\0';
		path = name;
	}
	return false;
}
