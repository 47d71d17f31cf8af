# SPDX-License-Identifier: MIT

$(eval $(call program,examples/demo,examples/demo.c examples/loopback.c,usrcache-verbs usrcache,libibverbs))
$(eval $(call program,examples/peer,examples/peer.c,usrcache))
