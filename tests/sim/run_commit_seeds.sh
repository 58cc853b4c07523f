#!/usr/bin/env bash
# run_commit_seeds.sh SIMULATOR COUNT: runs COUNT seeds drawn from the commit's hash, so that each
# commit tries new ones and a failure can be replayed. A tree with no .git has no commit, and uses
# the hash of the program.
set -euo pipefail
root=$(dirname "$0")/../..
if [[ -e $root/.git ]]; then
  hash=$(git -c safe.directory='*' -C "$root" rev-parse HEAD)
else
  hash=$(sha256sum <"$1")
fi
first=$((16#${hash:0:12}))
echo "seeds $first to $((first + $2 - 1)), from hash ${hash:0:12}"
exec "$1" "$first" "$2"
