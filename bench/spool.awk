# SPDX-License-Identifier: MIT
# Fills a spool with reports, as a month of jobs would. It prints the number of good ones and their stale hits.
# Variables: spool, its folder; reports, how many; widest, the most processes that a job may have.

# A number from 0 to n - 1. The low ones come more often.
function skewed(n) { return int(n * rand() * rand()) }

function cache(runtime, version, why) {
	return sprintf("{\"runtime\": \"%s\", \"version\": \"%s\", \"guarded\": %s, \"why\": %s}",
		runtime, version, why ? "false" : "true", why ? "\"" why "\"" : "null")
}

function first_hits(count, runtime, rank,	i, text) {
	for (i = 0; i < count && i < 4; i++)
		text = text sprintf("%s{\"address\": \"0x7f0c%08x\", \"length\": 1048576, \"rank\": %d, " \
			"\"cause\": \"unmapped\", \"runtime\": \"%s\"}", i ? ", " : "", 4096 * skewed(65536), rank, runtime)
	return text
}

function report(host, pid, rank, program, verdict, caches, stale, note) {
	return sprintf("{\"usrcache_report\": 1, \"host\": \"%s\", \"program\": \"%s\", \"pid\": %d, \"rank\": %d, " \
		"\"job\": \"%d\", \"finished\": %s, \"protected\": %s, \"caches\": [%s], \"stale_hits_prevented\": %d, " \
		"\"stale_hits\": [%s], \"xpmem_segments\": 0, \"xpmem_attachments\": 0, \"served\": false, \"note\": %s, " \
		"\"hits\": 0, \"misses\": 0, \"registrations\": 0, \"registrations_saved\": 0, \"invalidations\": 0, " \
		"\"evictions\": 0, \"registering_ns\": 0, \"peak_pinned_bytes\": 0, \"uncached\": {}}\n",
		host, program, pid, rank, job, killed ? "false" : "true", verdict, caches, stale,
		first_hits(stale, runtime, rank), killed ? "\"" UNFINISHED "\"" : note ? "\"" note "\"" : "null")
}

# One file in a hundred is empty, and one is cut short.
function write_process(folder, rank,	host, file, text, stale, fate) {
	host = sprintf("node%03d", (job + int(rank / 32)) % 500)
	file = folder "/" host "." ++written ".json"
	if (is_script || !rank && width > 1) {
		text = report(host, written, rank, "script" skewed(300), "null", "", 0, NO_CACHE)
	} else {
		stale = !why && application % 7 == 0 ? skewed(20) : 0
		text = report(host, written, rank, "app" application, why ? "false" : "true",
			cache(runtime, version, why), stale, "")
	}
	fate = rand()
	if (fate < 0.02) {
		text = fate < 0.01 ? "" : substr(text, 1, 1 + skewed(400))
	} else {
		good++
		stale_hits += stale
	}
	printf "%s", text >file
	close(file)
}

# Chooses the folder of the next job, and returns its number of processes.
function plan_job(	folder) {
	folder = spool "/" 1000 + skewed(200) "/2026-12/" job
	print folder | MKDIR
	folders[job] = folder
	widths[job] = 1 + skewed(widest)
	return widths[job]
}

BEGIN {
	NO_CACHE = "had no cache of UCX, libfabric or Open MPI to guard: it uses none of them, has turned their caches off, or links them statically"
	UNFINISHED = "did not finish its report: it was killed, is still running, or called _exit() or exec(); its verdict and its count of stale hits are up to date"
	MKDIR = "xargs -d '\\n' mkdir -p"
	FIRST_JOB = 500000
	split("UCX,UCX,libfabric,libfabric,Open MPI", runtimes, ",")
	split("1.19.0,1.13.1,1.22,1.17,5.0.8", versions, ",")
	srand(1)

	for (job = FIRST_JOB; planned < reports; job++)
		planned += plan_job()
	close(MKDIR)

	for (job = FIRST_JOB; written < reports; job++) {
		width = widths[job]
		application = skewed(150)
		runtime = runtimes[1 + application % 5]
		version = versions[1 + application % 5]
		is_script = rand() < 0.3
		killed = rand() < 0.05
		why = rand() < 0.02 ? "the module could not be used: run 'usrcache status' in the job" : ""
		for (rank = 0; rank < width && written < reports; rank++)
			write_process(folders[job], rank)
	}
	print good, stale_hits
}
