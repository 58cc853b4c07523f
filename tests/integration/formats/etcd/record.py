"""Records a snapshot of a real etcd, its answers about that state, and its flags. From tests/:

    python3 -m integration.formats.etcd.record /usr/bin/etcd
"""

import gzip
import json
import sys
from pathlib import Path

from harness import Cluster, Program
from harness.etcd import etcdctl
from harness.migration.flags import COMMANDS, listed_flags
from harness.migration.snapshots import PASSWORDS, answers, fill


def record(program):
    with Cluster(1, ["--bcrypt-cost=4"], program=Program.etcd(program)) as cluster:
        etcd, saved = cluster.members[0], cluster.folder / "saved.db"
        stem = Path(__file__).with_name(etcd.http("GET", "/version").json["etcdserver"])
        fill(etcd)
        etcdctl(etcd, f"--user=root:{PASSWORDS['root']}", "snapshot", "save", saved)
        Path(f"{stem}.db.gz").write_bytes(gzip.compress(saved.read_bytes(), mtime=0))
        flags = {command: " ".join(listed_flags(program, command)) for command in COMMANDS}
        Path(f"{stem}.json").write_text(
            json.dumps({"answers": answers(etcd), "flags": flags}, indent=1) + "\n")
        etcd.stop()
        own = etcd.data_dir / "member" / "snap" / "db"
        Path(f"{stem}.member.db.gz").write_bytes(gzip.compress(own.read_bytes(), mtime=0))


if __name__ == "__main__":
    record(sys.argv[1])
