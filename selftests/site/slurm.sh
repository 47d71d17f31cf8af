#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# slurm.sh [TEST...]
# Runs users' jobs under Slurm with our task prolog, and prints TAP. For root in the guest.

# shellcheck source=selftests/site/job.sh
. "$(dirname "$0")/job.sh"
# shellcheck source=selftests/site/slurm_cluster.sh
. "$(dirname "$0")/slurm_cluster.sh"

SPOOL=/var/spool/usrcache
USRCACHE=$PREFIX/bin/usrcache
GUARD_LIBRARY=$PREFIX/lib/libusrcache-guard.so
MAX_WATCHES=/sys/module/usrcache/parameters/max_watches
DEFAULT_MAX_WATCHES=$(<$MAX_WATCHES)
MPI=(srun --quiet --mpi=pmix -n 2)
MPIRUN=()
export OMPI_MCA_pml=ucx OMPI_MCA_opal_common_ucx_{tls,devices}=any

as() { chroot --userspec="+$1:+$1" --groups= --skip-chdir / "${@:2}"; }
alice() { job chroot --userspec=+$ALICE:+$ALICE --groups= --skip-chdir / "$@"; }

# Each test starts with an empty spool, as the packages make it.
new_spool() {
	eventually node_is_idle
	rm -rf $SPOOL
	install -d -m 1777 $SPOOL
}

reports() { find $SPOOL -type f; }

# job_report CONDITION: the spool has just one job, which is Alice's, and its report meets that.
job_report() {
	local folders=("$SPOOL"/*/*/*)

	[ ${#folders[@]} = 1 ] || { echo "${folders[*]}"; return 1; }
	[[ ${folders[0]} =~ ^$SPOOL/$ALICE(\..{6})?/20[0-9]{2}-[01][0-9]/([0-9]+)$ ]]
	REPORTS=${folders[0]} report ".job == \"${BASH_REMATCH[2]}\" and .skipped == [] and ($1)"
}

only_results() { fails_with 1 grep -v '^after .*: *\(the right bytes\|OLD BYTES\)$' /tmp/output; }

is_rescued() {
	moves_the_right_bytes alice "${MPI[@]}" "$MPI_STALE"
	only_results
}

test_a_job_is_rescued() {
	local before

	new_spool
	before=$(node_total stale_hits_prevented)
	is_rescued
	job_report '.protected and .stale_hits_prevented == 2 and .processes == 2 and .unfinished_processes == 0'
	[ "$(node_total stale_hits_prevented 'runtime="UCX"')" = $((before + 2)) ]
}

test_jobs_are_in_a_memory_cgroup() {
	new_spool
	fails_with 1 alice srun --mem=32M dd if=/dev/zero of=/dev/null bs=200M count=1
	said '.*Out Of Memory'
	job_report '.processes == 1 and .unfinished_processes == 1'
}

# Prints all that the job does, but for the timings with which it ends.
lammps() {
	alice "${MPI[@]}" lmp -log none -in /tmp/melt.lammps >/dev/null
	sed '/CPU = /d; /^Loop time/,/^Total wall time/d' /tmp/output
}

test_a_harmless_job_is_the_same() {
	new_spool
	USRCACHE_GUARD=off lammps >/tmp/expected
	grep -E '^ +40 ' /tmp/expected
	lammps | diff /tmp/expected -
	job_report '.protected and .stale_hits_prevented == 0 and .processes == 2'
}

is_under_way() { grep -Eqs '^ +10 ' /tmp/cancelled.out; }
nothing_is_pinned() { [ "$(</sys/class/misc/usrcache/pinned_bytes)" = 0 ]; }

test_a_cancelled_job_leaves_its_verdict() {
	local id

	new_spool
	sed 's/^run.*/run 100000000/' /tmp/melt.lammps >/tmp/endless.lammps
	id=$(as $ALICE sbatch --parsable -n 2 -o /tmp/cancelled.out \
		--wrap "exec ${MPI[*]} --unbuffered lmp -log none -in /tmp/endless.lammps")
	eventually is_under_way
	fails_with 1 nothing_is_pinned
	as $ALICE scancel "$id"
	eventually node_is_idle
	grep CANCELLED /tmp/cancelled.out
	job_report ".job == \"$id\" and .protected and .caches[0].processes == 2 and .unfinished_processes >= 2"
	eventually nothing_is_pinned
}

test_a_user_can_opt_out() {
	new_spool
	USRCACHE_GUARD=off moves_old_bytes alice "${MPI[@]}" "$MPI_STALE"
	as $ALICE sbatch --quiet --wait -o /tmp/exported.out --export=USRCACHE_GUARD=off --wrap 'srun /bin/true'
	[ -z "$(ls $SPOOL)" ]
}

# batch SCRIPT: runs it as Alice's batch job.
batch() {
	local status=0

	rm -f /tmp/batch.out
	as $ALICE sbatch --quiet --wait -n 2 -o /tmp/batch.out --wrap "$1" || status=$?
	tee /tmp/output </tmp/batch.out
	return $status
}

# Open MPI starts this node's ranks without srun, so no prolog runs for them.
test_mpirun_in_a_batch_script() {
	new_spool
	moves_the_right_bytes batch "ls >/dev/null; ls >/dev/null; mpirun.openmpi $MPI_STALE"
	only_results
	job_report '.protected and .stale_hits_prevented == 2 and .processes == 3'
}

test_a_batch_script_can_opt_out() {
	new_spool
	batch "export USRCACHE_GUARD=off; srun -n 1 env; mpirun.openmpi $MPI_STALE; true" >/dev/null
	said 'after a raw system call: *OLD BYTES'
	said 'SLURM_STEP_ID=0'
	fails_with 1 grep -E '^(LD_PRELOAD|USRCACHE_TASK)' /tmp/output
	job_report '.processes == 1 and .protected == null'
}

test_a_users_own_report_is_kept_too() {
	new_spool
	USRCACHE_GUARD=off moves_the_right_bytes alice "${MPI[@]}" "$USRCACHE" run --require "$MPI_STALE"
	moves_the_right_bytes alice "${MPI[@]}" "$USRCACHE" run --report "$REPORTS" "$MPI_STALE"
	report '.protected and .stale_hits_prevented == 2 and .processes == 2'
	job_report '.protected and .stale_hits_prevented == 2 and .processes == 2'
}

test_a_users_own_preloads_are_kept() {
	local fussy=/run/usrcache/site/slurm_fussy.so cache=$PREFIX/lib/libusrcache-preload.so

	new_spool
	alice srun --quiet --export=ALL,LD_PRELOAD=$fussy printenv LD_PRELOAD
	[ "$(</tmp/output)" = "$fussy:$GUARD_LIBRARY" ]
	alice srun --quiet --export=ALL,LD_PRELOAD="$cache" printenv LD_PRELOAD
	[ "$(</tmp/output)" = "$cache" ]
}

# Neither its own default options nor those of the job let another library come first.
test_a_program_with_address_sanitizer_starts() {
	new_spool
	alice srun --quiet env ASAN_OPTIONS=exitcode=9 /run/usrcache/site/slurm_sanitized
	said sanitized
	job_report '.processes == 1 and .unfinished_processes == 0'
}

test_a_static_task_leaves_a_report() {
	new_spool
	fails_with 7 alice srun --quiet --export=NONE /bin/busybox sh -c 'exit 7'
	job_report '.processes == 1 and .protected == null and (.note | test("never loaded the guard"))'
}

test_a_container_gets_no_complaint() {
	new_spool
	mkdir -p /tmp/image/{bin,usr,etc,tmp,proc,sys,dev}
	cp -L --parents /bin/echo /lib/x86_64-linux-gnu/libc.so.6 /lib64/ld-linux-x86-64.so.2 /tmp/image
	PATH=$APPTAINER/bin:$PATH job srun --quiet apptainer --silent exec /tmp/image /bin/echo inside
	[ "$(</tmp/output)" = inside ]
	REPORTS=$SPOOL report '.processes == 1 and (.notes[0].note | test("in a container"))'
}

test_a_node_without_the_module() {
	new_spool
	without_the_module
	alice "${MPI[@]}" bash -c "$MPI_STALE; true"
	said 'after a raw system call: *OLD BYTES'
	only_results
	job_report '.protected == false and (.caches[0].why | test("module could not be used"))'
}

# The task inherits the guard's path from a node that has one, or from outside a container.
test_a_node_without_the_guard() {
	new_spool
	busybox mount -t tmpfs empty "$PREFIX/lib"
	trap 'busybox umount "$PREFIX/lib"' EXIT
	export USRCACHE_TASK=1:1
	alice srun --quiet --export=ALL,LD_PRELOAD="$GUARD_LIBRARY" echo quiet
	[ "$(</tmp/output)" = quiet ]
	job_report '.note | test("never loaded the guard")'
	USRCACHE_RUN_REQUIRE=1 alice srun --quiet --export=ALL,LD_PRELOAD="$GUARD_LIBRARY" printenv LD_PRELOAD
	said "$GUARD_LIBRARY"
}

test_a_missing_spool() {
	rm -r $SPOOL
	is_rescued
	[ ! -e $SPOOL ]
}

small_spool() {
	new_spool
	busybox mount -t tmpfs -o size=64k,mode=1777 spool $SPOOL
	trap 'busybox umount $SPOOL' EXIT
}

FILL="cat /dev/zero >$SPOOL/filler 2>/dev/null"

test_a_full_spool() {
	small_spool
	fails_with 1 bash -c "$FILL"
	is_rescued
	[ "$(reports)" = $SPOOL/filler ]
}

test_a_spool_that_fills_during_the_job() {
	small_spool
	moves_the_right_bytes alice "${MPI[@]}" bash -c "$FILL; $MPI_STALE; exit"
	only_results
	[ -n "$(find $SPOOL -name '*.json' -empty)" ]
}

# Nobody answers this file system's requests. As with NFS, only a fatal signal ends the wait.
test_a_spool_that_hangs() {
	new_spool
	modprobe -C /dev/null -d "$KERNEL" fuse
	exec 9<>/dev/fuse
	busybox mount -i -t fuse -o fd=9,rootmode=41777,user_id=0,group_id=0,allow_other spool $SPOOL
	trap 'exec 9>&-; busybox umount -l $SPOOL' EXIT
	alice srun --quiet printenv LD_PRELOAD 9>&-
	[ "$(</tmp/output)" = "$GUARD_LIBRARY" ]
	eventually node_is_idle
}

test_users_cannot_touch_each_others_reports() {
	local file

	new_spool
	(umask 0 && alice srun true)
	file=$(reports)
	as $ALICE cat "$file" >/dev/null
	fails_with 1 as $BOB cat "$file"
	fails_with 1 as $BOB cp /dev/null "$file"
	fails_with 1 as $BOB touch "$(dirname "$file")/forged.json"
	fails_with 1 as $BOB mv $SPOOL/$ALICE $SPOOL/gone
	job_report '.processes == 1'
}

# The module will watch nothing for Bob's job.
test_the_month_is_summed() {
	local before

	new_spool
	before=$(node_total unguarded_processes 'runtime="UCX",reason="limit"')
	is_rescued
	echo 0 >$MAX_WATCHES
	trap 'echo $DEFAULT_MAX_WATCHES >$MAX_WATCHES' EXIT
	as $BOB "${MPI[@]}" lmp -log none -in /tmp/melt.lammps >/dev/null
	"$USRCACHE" report --summary "$SPOOL"/*/20??-??
	REPORTS=$SPOOL report '([.applications[] | [.program, .stale_hits_prevented]] | sort) == [["lmp", 0], ["mpi_stale", 2]]
		and ([.unguarded[] | [.user, .program, .runtime, (.why | test("would not watch"))]] == [["bob", "lmp", "UCX", true]])'
	[ "$(node_total unguarded_processes 'runtime="UCX",reason="limit"')" = $((before + 2)) ]
}

test_a_report_is_its_owners_whatever_it_says() {
	new_spool
	alice srun true
	sed 's/"stale_hits_prevented": 0/"stale_hits_prevented": 9/' "$(reports)" >/tmp/forged.json
	as $BOB install -D /tmp/forged.json $SPOOL/$ALICE.forged/2026-01/1/forged.json
	REPORTS=$SPOOL report '[.users[] | [.uid, .stale_hits_prevented]] | sort == [[1000, 0], [1001, 9]]'
}

test_a_taken_name_is_not_used() {
	new_spool
	as $BOB mkdir -m 777 $SPOOL/$ALICE $SPOOL/$ALICE.aaaaaa
	as $BOB ln -s /tmp $SPOOL/$ALICE.bbbbbb
	alice srun true
	rm $SPOOL/$ALICE.bbbbbb
	job_report '.processes == 1'
	fails_with 1 as $BOB cat "$(reports)"
	alice srun true
	[ "$(find $SPOOL -mindepth 1 -maxdepth 1 -user alice | wc -l)" = 1 ]
	[ "$(reports | wc -l)" = 2 ]
}

test_a_spool_that_is_not_sticky_is_not_used() {
	new_spool
	chmod -t $SPOOL
	alice srun true
	[ -z "$(ls $SPOOL)" ]
}

set -eE
trap 'echo "# the set-up failed: $BASH_COMMAND"; tail /run/slurm/*.log' ERR
install_slurm
configure_slurm
# The admin's one step.
echo "TaskProlog=$PREFIX/libexec/usrcache/usrcache-task-prolog" >>/etc/slurm/slurm.conf
start_slurm
new_spool
cp "$(dirname "$0")/../runtimes/melt.lammps" /tmp
cd /tmp
trap - ERR
set +e
run_cases "$@"
