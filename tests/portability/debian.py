"""The README's commands, in a Debian 13 that starts with nothing installed."""

import subprocess

import harness
from harness.debian_roots import ONLINE_ENVIRONMENT, Root, bare_system

from .checkout import check_out

UP = """
log=$(mktemp)
./dev up > >(tee $log) &
until grep -q Ctrl-C $log; do kill -0 $!; sleep 1; done
curl -fsS -X PUT "localhost:$DEV_PORT/v1/kv/app/db" -d postgres://db1
test "$(build/holdfast --endpoints "localhost:$DEV_PORT" get app/db)" = postgres://db1
kill $!
wait $!
"""
PACKAGE = """
./dev package
apt-get install -y -qq --reinstall --no-install-recommends ./build/holdfast_*.deb
/usr/bin/holdfast version
dpkg --purge holdfast
"""


def trial(folder, command):
    root = Root(folder, [bare_system("trixie")])
    check_out(root.path("/root/holdfast"))
    env = ONLINE_ENVIRONMENT | {"DEV_PORT": str(harness.free_port(run=8)), "no_proxy": "localhost"}
    for script in [command] if command else [UP, "./dev build", PACKAGE, "./dev test"]:
        subprocess.run(root.command("bash", "-ec", f"cd /root/holdfast\n{script}", online=True),
                       env=env, stdin=subprocess.DEVNULL, check=True)
