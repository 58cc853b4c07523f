"""A lease lasts its time from each renewal, ends once, and takes all of its keys along."""

import math
from dataclasses import dataclass

# A leader reads its clock once in a turn, which may be a moment before a renewal is sent.
CLOCK_SLACK = 0.05
NOT_FOUND = "requested lease not found"


@dataclass
class Lease:
    ttl: int
    last_heard: float
    safe_until: float = -math.inf  # From the beginning of the latest renewal that was answered.
    revoke_asked: float = math.inf
    seen_gone: float = math.inf
    keys_taken: bool = False


class Leases:
    def __init__(self, report):
        self._report = report
        self._leases = {}

    def __len__(self):
        return len(self._leases)

    def on_begin(self, call):
        request = call.request
        if request["kind"] == "grant":
            self._leases[request["lease"]] = Lease(request["ttl"], call.began)
        elif request["kind"] == "revoke" and (lease := self._leases.get(request["lease"])):
            lease.revoke_asked = min(lease.revoke_asked, call.began)

    def on_end(self, call):
        """For any call. One that needs a lease names it in its request's `lease`."""
        name, kind = call.request.get("lease"), call.request["kind"]
        if not (lease := self._leases.get(name)):
            return
        lease.last_heard = call.ended
        if call.outcome == "done":
            if call.began > lease.seen_gone:
                self._report("lease revived", f"call {call.id} used lease {name} after its end")
            elif kind in ("grant", "renew"):
                lease.safe_until = max(lease.safe_until, call.began + lease.ttl)
                self._check_span(name, lease)
            elif kind == "revoke":
                self._note_gone(name, lease, call.ended)
        elif NOT_FOUND in call.error:
            self._note_gone(name, lease, call.ended)

    def on_revision(self, revision, changes):
        for key, entry in changes.items():
            if entry and (lease := self._leases.get(entry.lease)) and lease.keys_taken:
                self._report("lease revived", f"revision {revision} puts {key} on an ended lease")

    def explains(self, before, logged):
        """Whether a revision is the end of a lease: the deletion of just its keys, and all."""
        owners = {before[key].lease if key in before else 0 for key in logged.changes}
        if len(owners) != 1 or not (lease := self._leases.get(name := owners.pop())):
            return False
        if logged.changes != {key: None for key, entry in before.items() if entry.lease == name}:
            return False
        lease.keys_taken = True
        self._note_gone(name, lease, logged.seen)
        return True

    def check_revoked(self, call, state):
        if any(entry.lease == call.request["lease"] for entry in state.values()):
            self._report("keys outlive lease", f"call {call.id} revoked it, and they are there")

    def forget_before(self, moment, state):
        in_use = {entry.lease for entry in state.values()}
        self._leases = {name: lease for name, lease in self._leases.items()
                        if lease.last_heard >= moment or name in in_use}

    def _note_gone(self, name, lease, moment):
        if moment < lease.seen_gone:
            lease.seen_gone = moment
            self._check_span(name, lease)

    def _check_span(self, name, lease):
        if lease.seen_gone < min(lease.revoke_asked, lease.safe_until - CLOCK_SLACK):
            self._report("lease cut short", f"lease {name} was gone at {lease.seen_gone:.3f} s, "
                                            f"and was promised until {lease.safe_until:.3f} s")
