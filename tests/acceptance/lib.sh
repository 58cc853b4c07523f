# shellcheck shell=bash
# Shared by the acceptance scripts: starts and stops the store, counts checks.
#
#   SERVER     command that runs one member (default: holdfast serve)
#   PROXY      command that runs a proxy; when set, clients connect through it
#   PORT_BASE  first of 100 free loopback ports (default: 21000)
#   KEEP       when set, the work directory and its logs are left behind
#
# Ports above PORT_BASE: 2n and 2n+1 for member n, 30 for the proxy, 40-99 for
# the calling script.

set -uo pipefail
unset "${!ETCD_@}" "${!ETCDCTL_@}" "${!HOLDFAST_@}"
export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1

read -ra SERVER_CMD <<<"${SERVER:-holdfast serve}"
read -ra PROXY_CMD <<<"${PROXY:-}"
PORT_BASE=${PORT_BASE:-21000}
WORK=$(mktemp -d) || exit 1
SCHEME=http  # of the members started next
ENDPOINTS='' # comma-separated URLs that clients should use
declare -A PIDS=()
PASSED=0 FAILED=0 FINISHED=0

# --- Checks -----------------------------------------------------------------

pass() { PASSED=$((PASSED + 1)); echo "ok    $1"; }
fail() { FAILED=$((FAILED + 1)); echo "FAIL  $1"; }

# check NAME COMMAND...: passes when the command succeeds.
check() {
  if "${@:2}" >"$WORK/check.out" 2>&1; then
    pass "$1"
  else
    fail "$1: $(tail -n 3 "$WORK/check.out" | tr -s '\n\t ' ' ' | tail -c 300)"
    return 1
  fi
}

# must NAME COMMAND...: a check that the rest of the script depends on.
must() { check "$@" || finish; }

# need PROGRAM...: a missing prerequisite is a failure, never a skip.
need() {
  local program
  for program; do
    command -v "$program" >/dev/null || { fail "$program is not on PATH"; finish; }
  done
}

# prints TEXT COMMAND...: succeeds, and prints TEXT (white space collapsed).
prints() {
  local out
  out=$("${@:2}") || return
  read -r out < <(tr -s '\n\t ' ' ' <<<"$out")
  [[ $out == "$1" ]] || { echo "wanted '$1', got '$out'"; return 1; }
}

# mentions TEXT COMMAND...: succeeds, and its output contains TEXT.
mentions() {
  local out
  out=$("${@:2}" 2>&1) && [[ $out == *"$1"* ]] && return
  echo "wanted '$1' in: $out"
  return 1
}

# refuses TEXT COMMAND...: fails, and its output contains TEXT.
refuses() {
  local out
  ! out=$("${@:2}" 2>&1) && [[ $out == *"$1"* ]] && return
  echo "wanted error '$1', got: $out"
  return 1
}

# json FILTER COMMAND...: prints the command's output filtered by jq.
json() { "${@:2}" | jq -r "$1"; }

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" >"$WORK/within.out" 2>&1; do
    ((SECONDS < deadline)) || { cat "$WORK/within.out"; return 1; }
    sleep 0.2
  done
}

finish() { FINISHED=1; exit; }

# --- Processes --------------------------------------------------------------

# spawn NAME COMMAND...: runs in the background, output in $WORK/NAME.log.
spawn() {
  "${@:2}" >>"$WORK/$1.log" 2>&1 </dev/null &
  PIDS[$1]=$!
}

alive() { [[ -v PIDS[$1] ]] && kill -0 "${PIDS[$1]}" 2>/dev/null; }
ended() { ! alive "$1"; }
output() { cat "$WORK/$1.log"; }

# halt NAME [SIGNAL]: ends a spawned process; KILL by default, or after 10 s.
halt() {
  [[ -v PIDS[$1] ]] || return 0
  if alive "$1"; then
    kill "-${2:-KILL}" "${PIDS[$1]}"
    [[ ${2:-KILL} == KILL ]] || within 10 ended "$1" || kill -KILL "${PIDS[$1]}"
  fi
  wait "${PIDS[$1]}"
  unset "PIDS[$1]"
} 2>/dev/null

# await NAME SECONDS COMMAND...: like within, but gives up if NAME has ended.
await() {
  within "$2" ended_or "$1" "${@:3}" && alive "$1" && return
  tail -n 2 "$WORK/$1.log"
  echo "$1 did not become ready"
  return 1
}
ended_or() { ended "$1" || "${@:2}"; }

on_exit() {
  local name
  ((FINISHED)) || fail "the script ended early"
  if declare -F teardown >/dev/null; then teardown; fi
  for name in "${!PIDS[@]}"; do halt "$name"; done
  if [[ ${KEEP:-} ]]; then echo "logs kept in $WORK"; else rm -rf "$WORK"; fi
  echo "$PASSED passed, $FAILED failed"
  exit $((FAILED > 0 || PASSED == 0))
}
trap on_exit EXIT
trap exit INT TERM

# --- The store --------------------------------------------------------------

port() { echo $((PORT_BASE + $1)); }
client_url() { echo "$SCHEME://127.0.0.1:$(port $((2 * $1)))"; }
peer_url() { echo "$SCHEME://127.0.0.1:$(port $((2 * $1 + 1)))"; }
listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# member_urls N...: the members' client URLs, comma-separated.
member_urls() { local n; for n; do client_url "$n"; done | paste -sd,; }

# roster N...: the --initial-cluster value for these members.
roster() { local n; for n; do echo "m$n=$(peer_url "$n")"; done | paste -sd,; }

CURL=(curl -sS --max-time 5) # scripts append TLS options
healthy() { prints true json .health "${CURL[@]}" "$(client_url "$1")/health"; }
status() { "${CURL[@]}" -d '{}' "$(client_url "$1")/v3/maintenance/status"; }
leads() { prints true json '.leader != null and .leader == .header.member_id' status "$1"; }

# leader N...: prints the number of the member that leads.
leader() {
  local n
  for n; do leads "$n" >/dev/null 2>&1 && echo "$n" && return; done
  return 1
}

# start_member N ROSTER [FLAG...]: also restarts a member on its old data.
start_member() {
  spawn "m$1" "${SERVER_CMD[@]}" --name "m$1" --data-dir "$WORK/m$1" \
    --listen-client-urls "$(client_url "$1")" --advertise-client-urls "$(client_url "$1")" \
    --listen-peer-urls "$(peer_url "$1")" --initial-advertise-peer-urls "$(peer_url "$1")" \
    --initial-cluster "$2" "${@:3}"
}

# start_members "N..." [FLAG...]: starts a new cluster and waits for its health.
start_members() {
  local n members
  read -ra members <<<"$1"
  for n in "${members[@]}"; do start_member "$n" "$(roster "${members[@]}")" "${@:2}"; done
  for n in "${members[@]}"; do await "m$n" 20 healthy "$n" || return; done
}

# start_store N...: start_members, then the proxy if any; sets ENDPOINTS.
start_store() {
  start_members "$*" || return
  ENDPOINTS=$(member_urls "$@")
  ((${#PROXY_CMD[@]})) || return 0
  spawn proxy "${PROXY_CMD[@]}" "--endpoints=$ENDPOINTS" "--listen-addr=127.0.0.1:$(port 30)"
  ENDPOINTS=http://127.0.0.1:$(port 30)
  await proxy 10 listening "$(port 30)"
}

need curl jq
