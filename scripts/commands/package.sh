# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run package [deb] [rpm]
#:     Makes a tarball of the checkout in build/packages, and packages from it.

# shellcheck source=packaging/package.sh
. "$TOP/packaging/package.sh"

for format; do
	[[ $format =~ ^(deb|rpm)$ ]] || die "usage: $(usage "$COMMAND" | sed -n 1p)"
done
make_tarball
echo "$TARBALL"
for format; do
	"make_$format"
	printf '%s\n' "$PACKAGES/$format"/*."$format"
done
