#!/usr/bin/env bash
# Runs three members and a proxy for `./dev up [--tls]`, until Ctrl-C.
# DEV_PORT (2379) is the proxy's port, and the members take the six from DEV_PORT + 2.
# DEV_DATA (.data) is where the data, the logs and the certificates stay.
set -euo pipefail
unset "${!ETCD_@}" "${!ETCDCTL_@}" "${!HOLDFAST_@}"

port=${DEV_PORT:-2379}
holdfast=build/holdfast
scheme=http data=${DEV_DATA:-.data}/plain
[[ ${1:-} != --tls ]] || scheme=https data=${DEV_DATA:-.data}/tls
certs=$data/certs
mkdir -p "$data"

client_url() { echo "$scheme://127.0.0.1:$((port + 2 * $1))"; }
peer_url() { echo "$scheme://127.0.0.1:$((port + 2 * $1 + 1))"; }

curl_flags=() cli_flags=()
((port == 2379)) || cli_flags=(--endpoints "127.0.0.1:$port")
if [[ $scheme == https ]]; then
  [[ -f $certs/ca.key ]] || $holdfast cert init --dir "$certs" >/dev/null
  for name in m1 m2 m3; do
    $holdfast cert issue --dir "$certs" $name --role member --host 127.0.0.1,localhost >/dev/null
  done
  $holdfast cert issue --dir "$certs" proxy --role proxy >/dev/null
  $holdfast cert issue --dir "$certs" app >/dev/null
  curl_flags=(--cacert "$certs/ca.crt" --cert "$certs/app.crt" --key "$certs/app.key")
  cli_flags+=(--tls "$certs/app")
fi

declare -A pids=()
stop() {
  trap '' INT TERM HUP
  ((${#pids[@]})) || return 0
  kill "${pids[@]}" 2>/dev/null || true
  wait
  echo "Stopped. The data stays in $data."
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

# start NAME COMMAND [FLAG...]
start() {
  local tls=()
  [[ $scheme == http ]] || tls=(--tls "$certs/$1")
  $holdfast "${@:2}" --name "$1" "${tls[@]}" >>"$data/$1.log" 2>&1 &
  pids[$1]=$!
}

# Fails with the last words of whichever has exited.
all_alive() {
  local name
  for name in "${!pids[@]}"; do
    kill -0 "${pids[$name]}" 2>/dev/null && continue
    echo "$name exited: $(tail -n 1 "$data/$name.log")" >&2
    return 1
  done
}

for n in 1 2 3; do
  start "m$n" serve --data-dir "$data/m$n" --zone "zone-$n" \
    --listen-client-urls "$(client_url $n)" --listen-peer-urls "$(peer_url $n)" \
    --initial-cluster "m1=$(peer_url 1),m2=$(peer_url 2),m3=$(peer_url 3)"
done
start proxy proxy --listen-addr "127.0.0.1:$port" \
  --endpoints "$(client_url 1),$(client_url 2),$(client_url 3)"

url=$(client_url 0)
ready=''
until [[ $ready ]]; do
  curl -fs -m 2 --noproxy '*' "${curl_flags[@]}" "$url/readyz" >/dev/null && ready=yes
  # Looked at after the answer, which may be from whatever already had the port.
  sleep 0.2
  all_alive
  ((SECONDS < 60)) || { echo "Not ready after a minute; see $data/*.log" >&2; exit 1; }
done

curl="curl${curl_flags[*]:+ ${curl_flags[*]}}"
cli="$holdfast${cli_flags[*]:+ ${cli_flags[*]}}"
cat <<TEXT

Three members and a proxy are up at $url. In another terminal, try:

  $curl -X PUT $url/v1/kv/greeting -d hello
  $curl $url/v1/kv/greeting
  $cli get greeting
  $cli status

Members m1, m2 and m3 are processes ${pids[m1]}, ${pids[m2]} and ${pids[m3]}: kill one, and it goes on.
Logs are in $data. Ctrl-C stops everything.
TEXT
wait
