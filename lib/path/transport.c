// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <stdio.h>

#include "core/error.h"
#include "path/transport.h"

int usrc_setup_fail(struct transport_setup *setup, int err, const char *format, ...)
{
	va_list args;

	errno = -err;
	va_start(args, format);
	vsnprintf(setup->why, sizeof(setup->why), format, args);
	va_end(args);
	return err;
}

int usrc_transport_open(struct transport_setup *setup, enum usrcache_path_transport *kind,
			struct transport **transport)
{
	struct transport_setup umad = *setup, ud = *setup;
	int umad_err = -ENODEV, ud_err = -ENODEV;

	/* umad goes first: it needs no queue pair and pins no memory. */
	if (*kind != USRCACHE_PATH_UD) {
		umad_err = usrc_umad_open(&umad, transport);
		if (!umad_err) {
			*kind = USRCACHE_PATH_UMAD;
			return 0;
		}
	}
	if (*kind != USRCACHE_PATH_UMAD) {
		ud_err = usrc_ud_open(&ud, transport);
		if (!ud_err) {
			*kind = USRCACHE_PATH_UD;
			return 0;
		}
	}
	return usrc_fail(umad_err == -ENODEV ? ud_err : umad_err,
			 "Cannot reach the SA from %s port %u. %s%s%s",
			 setup->name->device, setup->name->number,
			 umad.why, umad.why[0] && ud.why[0] ? " " : "", ud.why);
}
