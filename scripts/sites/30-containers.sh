# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The CDI description, against the CDI project's schema and under podman.

# shellcheck source=selftests/site/prefix.sh
. "$TOP/selftests/site/prefix.sh"

cdi_description_fits_the_schema() {
	local schema

	schema=$(unpacked golang-github-container-orchestrated-devices-container-device-interface-dev)
	schema=$(echo "$schema"/usr/share/gocode/src/*/*/container-device-interface/schema)
	/usr/bin/python3 -m jsonschema --base-uri "file://$schema/" \
		-i "$BUILD/site/etc/cdi/usrcache.json" "$schema/schema.json"
}

need python3-jsonschema:true crun:crun conmon:conmon libgpgme11:true libsubid4:true libdevmapper1.02.1:true
PODMAN=$(unpacked podman golang-github-containers-common)
site_install

check "the CDI schema" cdi_description_fits_the_schema
suite "jobs in containers" guest env PREFIX="$SITE_PREFIX" PODMAN="$PODMAN" "$TOP/selftests/site/containers.sh"
