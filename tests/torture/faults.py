"""The faults. Each is a context manager, which ends the fault and tells whether it had an effect.

TRANSIENT faults lose no data, and may be mixed at will. A DESTRUCTIVE one loses or replaces a
member's data, so there is one at a time, it begins in a healthy cluster, and it ends last.
"""

import os
import signal
import time
from contextlib import contextmanager, suppress

from harness.gateway import Unavailable
from harness.waiting import holds_within

from .deployment import TIMEOUT

DISK_FAILED, CANNOT_START, REMOVED = 12, 1, 10


@contextmanager
def kill(run):
    victims = {run.victim(kills=True) for _ in range(run.random.choice((1, 1, 2, 3)))}
    run.happened(any(victim.running() for victim in victims), victims)
    for victim in victims:
        victim.kill()
    yield
    for victim in victims:
        victim.start()


@contextmanager
def terminate(run):
    victim = run.victim(kills=True)
    victim.expected_exits |= {0, -signal.SIGTERM}
    victim.node.signal_group(signal.SIGTERM)
    yield
    run.happened(victim.node.exit_code() == 0, [victim])
    victim.kill()
    victim.start()


@contextmanager
def kill_proxy(run):
    victim = run.victim(kills=True, among=run.cluster.proxies)
    run.happened(victim.running(), [victim])
    victim.kill()
    yield
    victim.start()


@contextmanager
def pause(run):
    victim = run.victim(among=run.cluster.nodes)
    victim.node.pause()
    yield
    run.happened(victim.running() and victim.node.state() == "T", [victim])
    victim.node.resume()


@contextmanager
def partition(run):
    network, random, victim = run.cluster.network, run.random, run.victim()
    every = [link for index in range(network.size) for link in network.links_from(index)]
    side = {victim.index, *random.sample(range(network.size), 3)}
    links, percent = random.choice([
        (network.links_from(victim.index) + network.links_to(victim.index), 100),
        (network.links_from(victim.index), 100),
        (network.links_to(victim.index), 100),
        ([link for link in every if (link[0] in side) != (link[1] in side)], 100),
        (random.sample(every, len(every) // 4), 100),
        (every, random.randint(5, 30)),
    ])
    network.drop(links, percent)
    yield
    run.happened(network.dropped() > 0, [victim])
    network.heal()


def _disk_fault(inject, expected_exits=()):
    @contextmanager
    def fault(run):
        victim = run.victim(kills=bool(expected_exits))
        before = victim.disk.touched()
        victim.expected_exits |= set(expected_exits)
        inject(victim.disk, run.random)
        yield
        run.happened(victim.disk.touched() > before, [victim])
        victim.disk.heal()

    return fault


def _cut_power(victims):
    """Returns how many writes were lost."""
    # A moment's stall leaves something unsynced to lose.
    for victim in victims:
        victim.disk.hang()
    time.sleep(0.3)
    for victim in victims:
        victim.node.signal_group(signal.SIGKILL)
    lost = 0
    for victim in victims:
        before = victim.disk.touched()
        victim.disk.forget_unsynced()
        victim.disk.heal()
        victim.kill()
        victim.disk.forget_unsynced()
        lost += victim.disk.touched() - before
    time.sleep(1.1)  # For so long, the kernel goes on believing the sizes that the files had.
    return lost


@contextmanager
def power_cut(run):
    victims = run.killable(run.cluster.members)
    if run.random.random() < 0.5 and run.spared:
        victims = run.random.sample(victims, 3)
    run.happened(_cut_power(victims) > 0, victims)
    yield
    for victim in victims:
        victim.start()


@contextmanager
def move_leader(run):
    leader, successor = run.cluster.leader(), run.random.choice(run.cluster.members)
    if leader and leader is not successor and (status := successor.gateway.status()):
        with suppress(Unavailable):
            leader.gateway.call("/v3/maintenance/transfer-leadership",
                                {"targetID": status.member_id}, 3)
            run.happened(True, [leader, successor])
    yield


@contextmanager
def compaction(run):
    revision = max(1, run.checker.log.newest - run.random.randrange(100))
    request = {"kind": "compact", "revision": revision}
    run.happened(any(run.client.call(request, timeout=1) is not None for _ in range(3)))
    yield


@contextmanager
def lying_disk(run):
    """One disk only claims to sync, and then loses power.

    The member has forgotten what it acknowledged, and cannot know. That is safe only if the others
    settle on a log without it, so nothing else goes wrong meanwhile.
    """
    victim = run.victim(kills=True)
    victim.disk.fake_syncs()
    yield
    run.happened(_cut_power([victim]) > 0, [victim])
    if not holds_within(run.write, TIMEOUT):
        run.checker.report("no progress", f"four sound members take no write without {victim.name}")


def _flip_a_bit(member, random):
    files = [path for path in sorted((member.disk.backing / "data").iterdir())
             if path.name.startswith(("log-", "snapshot-", "identity")) and not path.suffix]
    with open(random.choice(files), "r+b") as file:
        # The end is spared: rot in the log's last batch reads as a torn write, a documented limit.
        used = len(file.read().rstrip(b"\0"))
        offset = random.randrange(max(used - 200_000, min(used // 2, 64), 1))
        byte = os.pread(file.fileno(), 1, offset) or b"\0"
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1 << random.randrange(8)]), offset)


@contextmanager
def damage(run):
    """A bit flips on the disk, for the member to find as it starts or as it runs."""
    victim = run.victim(kills=True)
    seen = victim.node.log_path.stat().st_size

    def noticed():
        with open(victim.node.log_path, "rb") as log:
            log.seek(seen)
            return b"damaged" in log.read()

    if run.random.random() < 0.6:
        victim.kill()
    with suppress(FileNotFoundError):  # A running member has just replaced the file.
        _flip_a_bit(victim, run.random)
    victim.start()
    yield
    victim.start()
    # Damage that lay unseen would count against a later round, which may take another's data.
    if not holds_within(noticed, run.cluster.scrub_seconds + 1, 0.2):
        victim.kill()
        victim.start()
    run.after_recovery(noticed, [victim])


@contextmanager
def wipe(run):
    victim = run.victim(kills=True)
    old = run.ids[victim.name]
    victim.wipe()
    victim.start()
    yield
    run.after_recovery(lambda: run.ids[victim.name] != old, [victim])


def _advance_replacement(run, victim, old, learner):
    """Takes the next step of remove, add, start and promote. True once there is none."""
    others = [member for member in run.cluster.members if member is not victim]
    gateway = run.random.choice(others).gateway
    with suppress(Unavailable):
        members = gateway.call("/v3/cluster/member/list", {"linearizable": True}, 2)["members"]
        listed = next((each for each in members if each["peerURLs"] == [victim.node.peer_url]),
                      None)
        if listed is None:
            victim.wipe()
            victim.node.flags[-1] = "--initial-cluster-state=existing"
            gateway.call("/v3/cluster/member/add",
                         {"peerURLs": [victim.node.peer_url], "isLearner": learner}, 2)
        elif int(listed["ID"]) == old:
            gateway.call("/v3/cluster/member/remove", {"ID": old}, 2)
        elif not victim.running():
            victim.start()
        elif listed.get("isLearner"):
            gateway.call("/v3/cluster/member/promote", {"ID": listed["ID"]}, 2)
        else:
            return True
    return False


@contextmanager
def replace_member(run):
    victim = run.victim(kills=True)
    old, learner = run.ids[victim.name], run.random.random() < 0.5
    # Another fault may start it while it is not listed.
    victim.expected_exits |= {REMOVED, CANNOT_START}
    holds_within(lambda: _advance_replacement(run, victim, old, learner),
                 run.random.uniform(0, 3), 0.3)
    yield
    for member in run.cluster.members:
        member.start()
    if not holds_within(lambda: _advance_replacement(run, victim, old, learner), TIMEOUT, 0.3):
        run.checker.report("no progress", f"{victim.name} could not be replaced")
    run.after_recovery(lambda: run.ids[victim.name] != old, [victim])


TRANSIENT = {
    "kill": kill,
    "terminate": terminate,
    "kill a proxy": kill_proxy,
    "pause": pause,
    "partition": partition,
    "power cut": power_cut,
    "slow disk": _disk_fault(lambda disk, random: disk.delay(0, random.uniform(0.05, 0.8))),
    "stuck disk": _disk_fault(lambda disk, _: disk.hang()),
    "full disk": _disk_fault(lambda disk, _: disk.fill(), (DISK_FAILED, CANNOT_START)),
    "failing disk": _disk_fault(lambda disk, _: disk.fail_syncs(), (DISK_FAILED, CANNOT_START)),
    "move the leader": move_leader,
    "compaction": compaction,
}
DESTRUCTIVE = {"damage": damage, "wipe": wipe, "replace a member": replace_member}
ALONE = {"lying disk": lying_disk}
