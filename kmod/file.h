/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef USRCACHE_FILE_H
#define USRCACHE_FILE_H

#include <linux/fs.h>

int usrcache_open(struct inode *inode, struct file *file);
int usrcache_release(struct inode *inode, struct file *file);
int usrcache_mmap(struct file *file, struct vm_area_struct *vma);

#endif
