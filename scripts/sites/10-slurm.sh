# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The task prolog, under Debian's Slurm.

# shellcheck source=selftests/site/prefix.sh
. "$TOP/selftests/site/prefix.sh"
# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"

need libdbus-1-3:true libhwloc15:true libjson-c5:true libmunge2:true libpmix-dev:true lammps:lmp
SLURM=$(unpacked slurmd slurmctld slurm-client slurm-wlm-basic-plugins munge)
APPTAINER=$(conda_package apptainer 1.4)
KERNEL=$(kernel_dir 6.12)
site_install
build "$BUILD"/site/slurm_{fussy.so,sanitized}

suite "jobs under Slurm" guest --timeout 1200 env PREFIX="$SITE_PREFIX" SLURM="$SLURM" \
	APPTAINER="$APPTAINER" KERNEL="$KERNEL" "$TOP/selftests/site/slurm.sh"
