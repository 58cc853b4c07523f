#!/usr/bin/env bash
# patroni.sh, with Patroni in its `etcd` mode, which speaks the v2 API.
DCS=etcd exec "$(dirname "$0")/patroni.sh"
