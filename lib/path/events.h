/* SPDX-License-Identifier: MIT */
/*
 * News of a port. The kernel gives every verbs context its own copy of each
 * port event, so a private context takes nothing from the program. Where verbs
 * cannot open the device, a timer says when to compare the port's attributes.
 */
#ifndef USRC_PATH_EVENTS_H
#define USRC_PATH_EVENTS_H

#include "path/sysfs.h"

struct events {
	struct ibv_context *verbs;	/* or NULL, */
	int verbs_err;			/* for this reason */
	int fd;
};

/* From least to most serious. */
enum news { NEWS_NONE, NEWS_TICK, NEWS_CHANGED, NEWS_FATAL };

int usrc_events_open(struct events *events, const char *device);
void usrc_events_close(struct events *events);

/* Consumes all that is pending, without waiting. */
enum news usrc_events_drain(struct events *events, unsigned int port_number);

#endif
