# SPDX-License-Identifier: MIT
repo:
  namespace: usrcache
  api: v2.0
