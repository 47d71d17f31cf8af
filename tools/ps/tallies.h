/* SPDX-License-Identifier: MIT */
/* What guarded processes have counted on this node, since the module was loaded. */
#ifndef USRCACHE_TOOL_TALLIES_H
#define USRCACHE_TOOL_TALLIES_H

/* Prints them for Prometheus, or prints nothing if the module cannot give them all. */
void print_tallies(void);

#endif
