# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# libusrcache-preload.so under plain verbs programs, on soft-RoCE.

preload_in_guest() {
	# shellcheck disable=SC2016
	guest --user --timeout 900 sh -c '
		export LD_PRELOAD=/run/usrcache/lib/libusrcache-preload.so USRCACHE_RUN_REMOTE=exact
		"$0/loading_test"
		LD_PRELOAD=$LD_PRELOAD:$0/large_file.so "$0/loading_test" -t large_file_calls_reach_the_next_library
		"$0/verbs_test"
		for mode in pages none; do
			USRCACHE_RUN_REMOTE=$mode "$0/verbs_test" -t remote_key_reaches_what_the_mode_says \
				-t rights_are_never_widened
		done
		env -u USRCACHE_RUN_REMOTE "$0/verbs_test" -t key_does_not_reach_the_next_owner_of_its_memory
		LD_PRELOAD=$LD_PRELOAD:$0/rereg.so "$0/verbs_test" \
			-t rereg_ends_the_key_that_it_replaces \
			-t rereg_answers_as_for_a_real_region_and_spares_others
		LD_PRELOAD=$LD_PRELOAD:$0/qedr.so "$0/verbs_test" -t idle_entries_give_way_to_any_other_command
		export LD_PRELOAD=$0/gpu/libusrcache-preload.so
		"$0/gpu_test" -t library_is_loaded_only_if_asked_for
		USRCACHE_RUN_GPU=rocm,cuda USRCACHE_RUN_STATS=1 "$0/gpu_test"
		USRCACHE_RUN_GPU=cuda LD_PRELOAD=$LD_PRELOAD:$0/qedr.so "$0/gpu_test" \
			-t failed_deregistration_in_a_free_calls_no_provider
		USRCACHE_RUN_GPU=cuda USRCACHE_RUN_REMOTE=pages "$0/gpu_test" \
			-t remote_key_does_not_open_the_allocation' /run/usrcache/preload
}

# These set up cgroups and namespaces, and move pages between nodes.
preload_as_root() {
	# shellcheck disable=SC2016
	guest --numa --timeout 900 sh -c '
		export LD_PRELOAD=/run/usrcache/lib/libusrcache-preload.so
		"$0/give_way_test"
		"$0/releaser_test"
		LD_PRELOAD=$LD_PRELOAD:$0/qedr.so "$0/releaser_test" -t first_registration_is_no_cancellation_point
		"$0/sanitized"' /run/usrcache/preload
}

need_guest
say "the preload library on soft-RoCE"
build preload-tests
suite preload preload_in_guest
suite "preload as root" preload_as_root
