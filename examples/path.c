// SPDX-License-Identifier: MIT
/*
 * Prints the service level for a peer's LID.
 *
 *	cc path.c $(pkg-config --cflags --libs usrcache-path)
 */
#include <stdio.h>
#include <stdlib.h>
#include <usrcache/path.h>

int main(int argc, char **argv)
{
	unsigned long dlid = argc == 2 ? strtoul(argv[1], NULL, 0) : 0;
	struct usrcache_path_port *port = NULL;
	uint8_t sl = 0;
	int err;

	if (!dlid || dlid > UINT16_MAX) {
		fprintf(stderr, "Usage: %s DLID\n", argv[0]);
		return 2;
	}

	/* A runtime opens each port once, and keeps it for the sake of its cache. */
	err = usrcache_path_open(NULL, &port);
	if (!err)
		err = usrcache_path_sl(port, dlid, &sl);
	if (err)
		fprintf(stderr, "%s\n", usrcache_last_error());
	else
		printf("LID %lu: SL %u\n", dlid, sl);

	usrcache_path_close(port);
	return err ? 1 : 0;
}
