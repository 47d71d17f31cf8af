# SPDX-License-Identifier: MIT
# The same split as the Debian packages. Build it with "rpmbuild -tb TARBALL", and:
#
#   --without fabric        leaves libusrcache-fabric out, and needs no libfabric
#   -D "kernel RELEASE"     adds a package of the module, prebuilt for that "uname -r"
#   -D "kernel_dir FOLDER"  names that kernel's headers, if they are in no usual place
#   --without shares        leaves shares out of that module
#   --without grants        leaves grants and shares out of it
#
# It must work with rpm 4.14, which RHEL 8 and SLES 15 have.

%bcond_without grants
%bcond_without shares
%bcond_without fabric
# libusrcache-fabric is also left out where libfabric is too old for it.
%if %{with fabric}
%global fabric %(pkg-config --atleast-version=1.17 libfabric 2>/dev/null && echo 1 || echo 0)
%else
%global fabric 0
%endif

%if %{defined kernel}
%if %{undefined kernel_dir}
%if 0%{?rhel}
%global kernel_dir /usr/src/kernels/%{kernel}
%global kernel_headers kernel-devel-uname-r = %{kernel} elfutils-libelf-devel
%else
%global kernel_dir /lib/modules/%{kernel}/build
%endif
%endif
# The release is in the name, so that an image can have the module for several kernels.
%global kmod kmod-usrcache-%{kernel}
%endif

# Static libraries must hold machine code.
%global _lto_cflags %{nil}
# The Open MPI component is left out: it fits only the Open MPI that it was built for.
%global settings prefix=%{_prefix} bindir=%{_bindir} libdir=%{_libdir} RUNPATH= OPENMPI_INCLUDE=
# rpm 4.14 has no macro that exports these. They are not for the module.
%global flags CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
# The other libraries use private symbols of libusrcache, hence the exact version.
%global same %{?_isa} = %{version}-%{release}
# The private libxpmem must not satisfy other packages' dependencies.
%global __provides_exclude_from ^%{_libdir}/usrcache/xpmem/

Name:           usrcache
Version:        1.2.0
Release:        1%{?dist}
Summary:        RDMA registration cache that is never stale
License:        MIT
Source0:        usrcache-%{version}.tar.gz
BuildRequires:  gcc make gawk
BuildRequires:  %{?suse_version:glibc-devel-static}%{!?suse_version:glibc-static}
BuildRequires:  pkgconfig(jansson) pkgconfig(libibumad) pkgconfig(libibverbs) pkgconfig(libmnl)
%if %{with fabric}
BuildRequires:  pkgconfig(libfabric)
%endif
%{?kernel_headers:BuildRequires: %{kernel_headers}}

%description
A kernel module and libraries for MPI libraries and other RDMA runtimes.

%package dkms
Summary:        RDMA registration cache that is never stale (kernel module)
License:        GPL-2.0-only
BuildArch:      noarch
Requires:       dkms
Requires(post): dkms
Requires(preun): dkms
Recommends:     usrcache-tools

%description dkms
The module tells programs, through /dev/usrcache, when pages that they have
pinned are replaced. DKMS builds it, and it is loaded at boot.

%if %{defined kernel}
%package -n %{kmod}
Summary:        RDMA registration cache that is never stale (prebuilt kernel module)
License:        GPL-2.0-only
Provides:       kmod-usrcache = %{version}-%{release}
Conflicts:      usrcache-dkms
%if 0%{?rhel}
Requires:       kernel-uname-r = %{kernel}
%endif
Requires(post): kmod
Requires(postun): kmod
Recommends:     usrcache-tools

%description -n %{kmod}
The module, built for Linux %{kernel} alone. It is for nodes
that have no compiler, and is loaded at boot.
%endif

%package -n libusrcache
Summary:        RDMA registration cache that is never stale
Suggests:       usrcache-dkms

%description -n libusrcache
A registration cache, free lists of registered buffers, and single-copy
transfers between processes. Without the kernel module it still works, and
registers for every transfer. It includes a private libxpmem, which
"usrcache run" gives to programs.

%package -n libusrcache-verbs
Summary:        RDMA registration cache that is never stale (verbs)
Requires:       libusrcache%{same}

%description -n libusrcache-verbs
The usrcache registration cache for a protection domain of libibverbs.

%package -n libusrcache-path
Summary:        Cached InfiniBand path lookups
Requires:       libusrcache%{same}

%description -n libusrcache-path
Asks the Subnet Administrator for path records, and keeps the answers.

%package -n libusrcache-gpu
Summary:        RDMA registration cache that is never stale (GPU memory)
Requires:       libusrcache%{same}

%description -n libusrcache-gpu
Tells the usrcache registration cache which memory belongs to CUDA, ROCm or
Level Zero. It loads a vendor's driver only when a program asks for it.

%if %{fabric}
%package -n libusrcache-fabric
Summary:        RDMA registration cache that is never stale (libfabric monitor)
Requires:       libusrcache%{same}

%description -n libusrcache-fabric
Gives libfabric's own registration cache the kernel module's invalidations.
%endif

%package -n libusrcache-devel
Summary:        RDMA registration cache that is never stale (development files)
Requires:       libusrcache%{same} libusrcache-verbs%{same} libusrcache-path%{same}
Requires:       libusrcache-gpu%{same}
%if %{fabric}
Requires:       libusrcache-fabric%{same}
%endif

%description -n libusrcache-devel
Headers, static libraries, pkg-config and CMake files, man pages and examples.

%package -n libusrcache-udreg
Summary:        RDMA registration cache that is never stale (UDREG calls)
Requires:       libusrcache%{same}

%description -n libusrcache-udreg
The calls of Cray's UDREG. Programs must be rebuilt against it.

%package -n libusrcache-udreg-devel
Summary:        RDMA registration cache that is never stale (UDREG header)
Requires:       libusrcache-udreg%{same} libusrcache-devel%{same}

%description -n libusrcache-udreg-devel
The header udreg_pub.h and the pkg-config name cray-udreg. Open MPI's configure
takes that name up unasked, so install this only where you want it to.

%package xpmem
Summary:        The XPMEM library, over the usrcache kernel module
Suggests:       usrcache-dkms
Conflicts:      libxpmem libxpmem-devel

%description xpmem
Puts libxpmem.so.0, xpmem.h and the pkg-config name cray-xpmem on the system's
paths, in place of a real XPMEM. Programs need not be rebuilt. The configure
scripts of MPI libraries take these up unasked.

%package tools
Summary:        RDMA registration cache that is never stale (command and manual)
Recommends:     libusrcache
Suggests:       libusrcache-gpu usrcache-dkms

%description tools
The usrcache command guards the registration caches of UCX, libfabric and
Open MPI in unmodified programs, through a preloaded library, and reports
whether a job was protected. It can give a cache to a program that has none.
It also says whether a node is ready and who pins what, gives metrics for
Prometheus, and looks up InfiniBand paths. A module file for Lmod or Environment
Modules, and alert rules for Prometheus, come with it.

%prep
%setup -q

%build
%make_build %{settings} %{flags} lib
%if %{defined kernel}
%make_build KDIR=%{kernel_dir} %{!?with_grants:CONFIG_USRCACHE_GRANTS=n} \
	%{!?with_shares:CONFIG_USRCACHE_SHARES=n} module
%endif

%install
make %{settings} %{flags} DESTDIR=%{buildroot} install-lib install-xpmem install-dkms
%if %{defined kernel}
INSTALL_MOD_STRIP=1 make %{settings} DESTDIR=%{buildroot} KDIR=%{kernel_dir} install-module
%endif
%if !%{fabric}
# make builds this part wherever it finds a libfabric that is new enough.
find %{buildroot} \( -name '*usrcache[-_]fabric*' -o -path '*/usrcache/fabric.h' \) -delete
%endif

%post dkms
# A reinstall has the same version, and perhaps other source.
[ $1 = 1 ] || dkms remove usrcache/%{version} --all >/dev/null 2>&1
dkms add usrcache/%{version}

# Build for each kernel whose headers are here: in an image's root, the running kernel
# is the host's. Each build erases the log of the one before, so the running kernel,
# whose log "usrcache status" looks for, comes last.
running=$(uname -r)
kernels=
for headers in /lib/modules/*/build; do
	kernel=$(basename $(dirname $headers))
	[ ! -e $headers ] || [ $kernel = $running ] || kernels="$kernels $kernel"
done
[ ! -d /lib/modules/$running ] || kernels="$kernels $running"

if [ -z "$kernels" ]; then
	echo "error: usrcache was not built, because no kernel's headers are installed." >&2
	exit 1
fi
status=0
for kernel in $kernels; do
	if [ ! -e /lib/modules/$kernel/build ]; then
		echo "error: usrcache was not built for $kernel, whose headers are not installed." >&2
		status=1
	elif ! dkms install usrcache/%{version} -k $kernel; then
		echo "error: DKMS failed to build usrcache for $kernel." \
			"The last log is /var/lib/dkms/usrcache/%{version}/build/make.log." >&2
		status=1
	fi
done
exit $status

%verifyscript dkms
# Before version 6, rpm reports a failure of the script above but still exits with 0.
# This lets "rpm -V usrcache-dkms" fail instead, also in an image that is not running.
installed=$(dkms status usrcache/%{version} | grep ': installed')
if [ -z "$installed" ]; then
	echo "usrcache is not installed for any kernel." >&2
	exit 1
fi
status=0
for folder in /lib/modules/*; do
	kernel=$(basename $folder)
	[ -e $folder/build ] || [ $kernel = $(uname -r) ] || continue
	if ! echo "$installed" | grep -qF ", $kernel, "; then
		echo "usrcache is not installed for $kernel." >&2
		status=1
	fi
done
exit $status

%preun dkms
# On an upgrade that keeps the version, what DKMS has is the new package's.
if [ $1 = 0 ] || [ $(ls -d /var/lib/dkms/usrcache/[0-9]* | wc -l) -gt 1 ]; then
	dkms remove usrcache/%{version} --all || :
fi

%files dkms
%license LICENSES/*
/usr/src/usrcache-%{version}
%{_prefix}/lib/udev/rules.d/70-usrcache.rules
%{_prefix}/lib/modules-load.d/usrcache.conf
%dir /etc/cdi
%config(noreplace) /etc/cdi/usrcache.json

%if %{defined kernel}
%post -n %{kmod}
depmod %{kernel}

%postun -n %{kmod}
# The kernel may have been removed first.
[ ! -d /lib/modules/%{kernel}/kernel ] || depmod %{kernel}

%files -n %{kmod}
%license LICENSES/*
/lib/modules/%{kernel}/updates/usrcache
%{_prefix}/lib/udev/rules.d/70-usrcache.rules
%{_prefix}/lib/modules-load.d/usrcache.conf
%dir /etc/cdi
%config(noreplace) /etc/cdi/usrcache.json
%endif

%files -n libusrcache
%license LICENSES/MIT
%{_libdir}/libusrcache.so.*
%dir %{_libdir}/usrcache
%dir %{_libdir}/usrcache/xpmem
%{_libdir}/usrcache/xpmem/libxpmem.so.0

%files -n libusrcache-verbs
%{_libdir}/libusrcache-verbs.so.*

%files -n libusrcache-path
%{_libdir}/libusrcache-path.so.*

%files -n libusrcache-gpu
%{_libdir}/libusrcache-gpu.so.*

%if %{fabric}
%files -n libusrcache-fabric
%{_libdir}/libusrcache-fabric.so.*
%endif

%files -n libusrcache-devel
%doc examples/*.[ch]
%{_includedir}/linux/usrcache.h
%{_includedir}/usrcache
%{_libdir}/libusrcache.{a,so}
%{_libdir}/libusrcache-{verbs,path,gpu}.{a,so}
%{_libdir}/pkgconfig/usrcache*.pc
%{_libdir}/cmake/usrcache
%{_libdir}/usrcache/xpmem/{include,lib,libxpmem.so,pkgconfig}
%{_mandir}/man3/usrcache*
%{_mandir}/man4/usrcache.4*
%{_mandir}/man7/usrcache-gpu.7*
%{_mandir}/man7/usrcache-{cache,freelist,freelist_local,local,memory,path,peer}.7*
%if %{fabric}
%{_libdir}/libusrcache-fabric.{a,so}
%{_mandir}/man7/usrcache-fabric.7*
%endif

%files -n libusrcache-udreg
%{_libdir}/libusrcache-udreg.so.*

%files -n libusrcache-udreg-devel
%{_includedir}/udreg_pub.h
%{_libdir}/libusrcache-udreg.{a,so}
%{_libdir}/pkgconfig/cray-udreg.pc
%{_mandir}/man3/UDREG_*
%{_mandir}/man7/usrcache-udreg.7*

%files xpmem
%license LICENSES/MIT
%{_includedir}/xpmem.h
%{_libdir}/libxpmem.so*
%{_libdir}/pkgconfig/cray-xpmem.pc

%files tools
%license LICENSES/MIT
%doc README.md CHANGELOG.md DEVELOPERS.md docs
%{_bindir}/usrcache
%{_libdir}/libusrcache-guard.so
%{_libdir}/libusrcache-preload.so
%{_prefix}/libexec/usrcache
%{_prefix}/lib/tmpfiles.d/usrcache.conf
%{_datadir}/usrcache
%dir %{_datadir}/modulefiles
%{_datadir}/modulefiles/usrcache
%{_mandir}/man1/usrcache.1*
# rpm removes this folder only if it holds no reports.
%dir %attr(1777,root,root) /var/spool/usrcache

%changelog
* Fri Jan 01 2027 usrcache - 1.2.0-1
- Version 1.2.0.

* Wed Dec 30 2026 usrcache - 1.1.0-1
- Version 1.1.0.

* Fri Dec 25 2026 usrcache - 1.0.0-1
- Version 1.0.0.
