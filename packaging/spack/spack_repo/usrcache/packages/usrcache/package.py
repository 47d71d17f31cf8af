# SPDX-License-Identifier: MIT
import os
from typing import List

from spack_repo.builtin.build_systems.makefile import MakefilePackage

from spack.package import EnvironmentModifications, depends_on, license, requires, version


class Usrcache(MakefilePackage):
    """Keeps the RDMA registration caches of UCX, libfabric and Open MPI from going stale.
    This is the command and the libraries. An admin installs the kernel module on each node."""

    # "./run package" makes the tarball. The recipe is inside it, so it can give no checksum.
    url = f"file://{os.getcwd()}/usrcache-1.2.0.tar.gz"
    manual_download = True

    license("MIT")

    version("1.2.0")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("awk", type="build")
    depends_on("pkgconfig", type="build")
    # make builds a part wherever it finds that part's library, so none of these is a variant.
    depends_on("jansson")
    depends_on("libfabric@1.17:")
    depends_on("libmnl")
    depends_on("rdma-core@37:")

    sanity_check_is_file = [
        "bin/usrcache",
        "lib/libusrcache-fabric.so",
        "lib/libusrcache-guard.so",
        "lib/libusrcache-verbs.so",
        "libexec/usrcache/usrcache-path",
        "libexec/usrcache/usrcache-report",
    ]

    @property
    def make_settings(self) -> List[str]:
        # The Open MPI component is left out: it fits only the Open MPI that it was built for.
        return [f"prefix={self.prefix}", "OPENMPI_INCLUDE="]

    @property
    def build_targets(self) -> List[str]:
        return [*self.make_settings, "lib"]

    @property
    def install_targets(self) -> List[str]:
        return [*self.make_settings, "install-lib"]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        """Guards the programs that start afterwards, as usrcache's own module file does."""
        env.append_path("LD_PRELOAD", os.path.join(self.prefix, "lib", "libusrcache-guard.so"))
