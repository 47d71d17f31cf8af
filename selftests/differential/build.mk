# SPDX-License-Identifier: GPL-2.0-only
# The random program of the differential test.

$(eval $(call program,differential/program,$(wildcard selftests/differential/*.c) \
	selftests/preload/job.c examples/loopback.c $(PRELOAD_TEST_HELPERS),usrcache-verbs usrcache,libibverbs))

.PHONY: differential-test
differential-test: $(O)/differential/program $(O)/bin/usrcache $(GUARD) $(PRELOAD)
