// SPDX-License-Identifier: MIT
/*
 * A process makes its report file as it starts, so that it leaves one even if it is killed.
 * Until there is something to say the file is a placeholder, which names the process. A
 * program that the same process executes takes the placeholder over, so that a wrapper script
 * does not look like a process that was killed. The report that the launcher writes for a
 * static program is a placeholder too, since that program may be a wrapper. So is the one
 * that Slurm's task prolog writes before the task starts.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

/* Containers, and a folder that is used again, repeat a host's pids. */
#define MAX_NAME_TRIES 10000

#define OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

/* In /proc/PID/stat, so many spaces lie between the command's name and the start time. */
#define SPACES_TO_START_TIME 20

void usrc_print_line(const struct usrc_text *line)
{
	static const struct timespec no_wait;
	int saved_errno = errno, cancel;
	sigset_t raised, old;

	sigemptyset(&raised);
	sigaddset(&raised, SIGXFSZ);
	sigaddset(&raised, SIGPIPE);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_sigmask(SIG_BLOCK, &raised, &old);
	if (write(STDERR_FILENO, line->text, line->len) < 0 && (errno == EFBIG || errno == EPIPE))
		sigtimedwait(&raised, NULL, &no_wait);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_setcancelstate(cancel, NULL);
	errno = saved_errno;
}

void usrc_summary_print(const struct usrc_summary *summary)
{
	static struct usrc_text line;

	usrc_summary_line(&line, summary);
	usrc_print_line(&line);
}

/* Names the process by its pid namespace and start time, which exec() keeps. Empty without /proc. */
static void identify_process(char identity[USRC_IDENTITY_SIZE])
{
	int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	char text[512] = "", *field = NULL;
	struct stat namespace;

	*identity = '\0';
	if (fd < 0)
		return;
	if (read(fd, text, sizeof(text) - 1) > 0)
		field = strrchr(text, ')');
	close(fd);
	for (int i = 0; field && i < SPACES_TO_START_TIME; i++)
		field = strchr(field + 1, ' ');
	if (field && !stat("/proc/self/ns/pid", &namespace))
		snprintf(identity, USRC_IDENTITY_SIZE, "%lu:%.*s;", (unsigned long)namespace.st_ino,
			 (int)strcspn(field + 1, " "), field + 1);
}

/* Opens the file that has this number, and notes which it is. Returns 0 or an errno. */
static int open_file(const struct usrc_summary *summary, const char *dir,
		     struct usrc_report_file *file, int flags)
{
	char host[sizeof(summary->host)], suffix[16] = "";
	struct stat status;
	int err;

	memcpy(host, summary->host, sizeof(host));
	for (char *slash = host; (slash = strchr(slash, '/'));)
		*slash = '_';
	if (file->number > 1)
		snprintf(suffix, sizeof(suffix), ".%u", file->number - 1);
	if (snprintf(file->path, PATH_MAX, "%s/%s.%d%s.json", dir, host, usrc_summary_pid(summary),
		     suffix) >= PATH_MAX)
		return ENAMETOOLONG;
	file->fd = open(file->path, OPEN_FLAGS | flags, 0666);
	if (file->fd < 0)
		return errno;
	err = fstat(file->fd, &status) ? errno : 0;
	/* Whoever can write in the folder may have put something else under the name. */
	if (err || !S_ISREG(status.st_mode) || status.st_nlink != 1) {
		close(file->fd);
		return err ?: EEXIST;
	}
	file->device = status.st_dev;
	file->inode = status.st_ino;
	file->size = status.st_size;
	return 0;
}

static bool take_placeholder(const struct usrc_summary *summary, const char *dir,
			     struct usrc_report_file *file, const char *identity)
{
	char start[128] = "";

	if (!*identity || open_file(summary, dir, file, 0))
		return false;
	if (read(file->fd, start, sizeof(start) - 1) > 0 && strstr(start, identity))
		return true;
	close(file->fd);
	return false;
}

static int create_file(const struct usrc_summary *summary, const char *dir,
		       struct usrc_report_file *file, const char *identity)
{
	int err = EEXIST;

	while (err == EEXIST && ++file->number <= MAX_NAME_TRIES) {
		err = open_file(summary, dir, file, O_CREAT | O_EXCL);
		if (err == EEXIST && take_placeholder(summary, dir, file, identity))
			err = 0;
	}
	if (err)
		file->number = 0;
	return err;
}

static bool is_still_open(const struct usrc_report_file *file)
{
	struct stat status;

	return file->is_open && !fstat(file->fd, &status) && status.st_dev == file->device &&
	       status.st_ino == file->inode;
}

/* One write that covers all of the old text, so that a kill leaves one text or the other. */
static int replace_text(struct usrc_report_file *file)
{
	struct usrc_text *json = &file->text;
	size_t size = min_size(file->size, sizeof(json->text));
	ssize_t written;

	if (json->len < size) {
		memset(json->text + json->len - 1, ' ', size - json->len);
		json->text[size - 1] = '\n';
		json->len = size;
	}
	file->size = json->len;
	written = pwrite(file->fd, json->text, json->len, 0);
	return written < 0 ? errno : (size_t)written < json->len ? ENOSPC : 0;
}

static int save(const struct usrc_summary *summary, const char *dir, struct usrc_report_file *file)
{
	struct usrc_text *json = &file->text;
	bool is_placeholder = !file->number && usrc_summary_is_blank(summary);
	char identity[USRC_IDENTITY_SIZE] = "";
	struct rlimit limit;
	int err = 0;

	if (file->identity)
		snprintf(identity, sizeof(identity), "%s;", file->identity);
	else if (!file->number)
		identify_process(identity);
	usrc_summary_json(json, summary, is_placeholder ? identity : NULL);
	/* A write beyond this limit would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < max_size(json->len, file->size))
		return EFBIG;

	if (!file->number)
		err = create_file(summary, dir, file, identity);
	else if (!is_still_open(file))
		err = open_file(summary, dir, file, O_CREAT);
	file->is_open = !err;
	if (err)
		return err;
	err = replace_text(file);

	/* One stale hit is often the first of many, and an open is slow on a shared file system. */
	if (summary->unfinished && summary->stale_hits_prevented)
		return err;
	file->is_open = false;
	return close(file->fd) && !err ? errno : err;
}

/*
 * The file may still say that the process is protected, so an empty one takes its place. The
 * process may have run out of descriptors, and these calls need none.
 */
static void withdraw(struct usrc_report_file *file)
{
	if (is_still_open(file))
		close(file->fd);
	file->is_open = false;
	if (!unlink(file->path))
		mknod(file->path, S_IFREG | 0666, 0);
}

int usrc_summary_save(const struct usrc_summary *summary, const char *dir,
		      struct usrc_report_file *file)
{
	int saved_errno = errno, cancel, err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	err = save(summary, dir, file);
	if (err && file->number && summary->protection == USRC_UNPROTECTED && !file->says_unprotected)
		withdraw(file);
	file->says_unprotected |= !err && summary->protection == USRC_UNPROTECTED;
	pthread_setcancelstate(cancel, NULL);
	if (err && !summary->unfinished && !file->is_quiet) {
		usrc_summary_complaint(&file->text, summary, dir, err);
		usrc_print_line(&file->text);
	}
	errno = saved_errno;
	return err;
}
