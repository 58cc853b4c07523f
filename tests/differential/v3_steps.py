"""Random steps for the v3 API. Requests are etcd's JSON, with plain text in place of base64.

The steps stay clear of the differences in docs/reference/compatibility.md; a comment names each
such row.
"""

# Go sorts up to twelve items stably, which hides "Equal items in a sort".
KEYS = ("a", "a/", "a/1", "a/2", "a0", "b", "b\0", "c", "\0", "\xff", "\xff\xff")
ENDS = ("", "", "", "", "\0", "\0", "a", "a0", "b", "b\0", "d", "\xff", "\xff\xff\xff")
VALUES = ("", "1", "2", "2", "10", "\0\xfe", "v" * 130)
LEASES = (1, 2, 3, -4, 2 ** 63 - 1)
USERS, ROLES, PASSWORDS = ("ann", "bob"), ("r1", "r2"), ("pw", "other")
# No two begin at one key, for "Grants that begin at one key".
GRANTS = (("a", "b"), ("a/", "a0"), ("a/1", ""), ("a0", "d"), ("b", ""), ("b\0", "\xff"),
          ("c", "\0"), ("\0", "\0"), ("\xff", "\xff\xff\xff"), ("a/2", "a"), ("", ""))
FILTERS = (["NOPUT"], ["NODELETE"], ["NOPUT", "NODELETE"])
WATCH_IDS = (0, 0, 0, 1, 2, 7)
MAX_OPERATIONS = 8  # Low, so that short transactions reach it.


class Steps:
    def __init__(self, random):
        self.random = random

    def chance(self, probability):
        return self.random.random() < probability

    def maybe(self, probability, **fields):
        return fields if self.chance(probability) else {}

    def one(self, *choices):
        return self.random.choice(choices)

    def key(self):
        return "" if self.chance(0.01) else self.one(*KEYS)

    def span(self):
        return {"key": self.key(), "range_end": self.one(*ENDS)}

    def revision(self):
        """"@-2" is two before the newest."""
        return self.one("@0", "@0", "@-1", "@-2", "@-3", "@-6", "@-15", "@-40", "@1", "@5", 1, -1)

    def lease(self):
        return self.one(*LEASES)

    def range(self):
        request = {**self.span(), **self.maybe(0.3, limit=self.one(1, 2, 3, 100, -1)),
                   **self.maybe(0.25, revision=self.revision()),
                   **self.maybe(0.35, sort_order=self.one("NONE", "ASCEND", "DESCEND")),
                   **self.maybe(0.35, sort_target=self.one("KEY", "VERSION", "CREATE", "MOD",
                                                           "VALUE")),
                   **self.maybe(0.15, keys_only=True), **self.maybe(0.1, count_only=True),
                   **self.maybe(0.15, serializable=True)}
        for bound in ("min_mod", "max_mod", "min_create", "max_create"):
            request |= self.maybe(0.08, **{f"{bound}_revision": self.revision()})
        if request.get("sort_target", "KEY") != "KEY" and request.get("limit", 0) > 0:
            # "A sort target with a limit and no order".
            request["sort_order"] = self.one("ASCEND", "DESCEND")
        return request

    def put(self, guarded=False):
        request = {"key": self.key(), "value": self.one(*VALUES)}
        if self.chance(0.08):
            request |= {"ignore_value": True, **self.maybe(0.9, value="")}
        request |= self.maybe(0.08, ignore_lease=True)
        if guarded:  # "Nested transactions, `prev_kv` and leases inside one".
            return request
        return {**request, **self.maybe(0.3, prev_kv=True), **self.maybe(0.2, lease=self.lease())}

    def lone_put(self):
        """Never lacks both its key and its lease, for "A request with two faults"."""
        request = self.put()
        return {**request, "lease": 0} if request.get("ignore_value") else request

    def delete(self):
        span = self.span() if self.chance(0.4) else {"key": self.key()}
        return {**span, **self.maybe(0.5, prev_kv=True)}

    def compare(self):
        target, field, value = self.one(
            ("VERSION", "version", self.one(0, 1, 2, -1)),
            ("CREATE", "create_revision", self.one(0, self.revision())),
            ("MOD", "mod_revision", self.one(0, self.revision())),
            ("VALUE", "value", self.one(*VALUES)), ("LEASE", "lease", self.one(0, self.lease())))
        if self.chance(0.05):
            target = self.one("VERSION", "CREATE", "MOD", "VALUE", "LEASE")
        return {**(self.span() if self.chance(0.25) else {"key": self.key()}), "target": target,
                "result": self.one("EQUAL", "NOT_EQUAL", "GREATER", "LESS"),
                **self.maybe(0.95, **{field: value})}

    def operation(self, depth, guarded):
        kind = self.random.choices(("range", "put", "delete", "txn", "empty"),
                                   (30, 35, 15, 0 if guarded or depth > 2 else 18, 0.3))[0]
        if kind == "txn":
            return {"request_txn": self.txn(depth + 1)}
        if kind == "put":
            return {"request_put": self.put(guarded)}
        if kind == "delete":
            return {"request_delete_range": self.delete()}
        if kind == "range":
            request = self.range()
            if request.get("revision") == -1:  # "A negative revision".
                del request["revision"]
            return {"request_range": request}
        return {}

    def txn(self, depth=0, guarded=False):
        def count():
            if self.chance(0.01):
                return MAX_OPERATIONS + self.one(-1, 0, 1)
            return self.one(0, 1, 1, 1, 2, 2, 3)

        while True:
            txn = {"compare": [self.compare() for _ in range(self.one(0, 1, 1, count()))],
                   "success": [self.operation(depth, guarded) for _ in range(count())],
                   "failure": [self.operation(depth, guarded) for _ in range(count())]}
            if not (deletes_a_nested_put(txn) or deletes_its_own_put(txn)
                    or keeps_what_it_deleted(txn)):
                return txn

    def watch(self):
        # But for "A negative revision" and "A progress request while a watch waits for a future
        # revision".
        start = self.revision()
        start = {-1: 0, "@5": "@1"}.get(start, start)
        return {**self.span(), **self.maybe(0.5, start_revision=start),
                **self.maybe(0.5, prev_kv=True), **self.maybe(0.1, fragment=True),
                **self.maybe(0.25, filters=self.one(*FILTERS)),
                "watch_id": self.one(*WATCH_IDS)}

    def data_call(self):
        method, make = self.random.choices((
            ("Range", self.range), ("Put", self.lone_put), ("DeleteRange", self.delete),
            ("Txn", self.txn),
            ("Compact", lambda: {"revision": self.revision(), **self.maybe(0.3, physical=True)}),
            ("LeaseGrant", lambda: {"ID": self.lease(),
                                    "TTL": self.one(3600, 7200, 9 * 10 ** 9, 9 * 10 ** 9 + 1)}),
            ("LeaseRevoke", lambda: {"ID": self.one(0, *LEASES)}),
            ("LeaseKeepAlive", lambda: {"ID": self.one(0, *LEASES)}),
            ("LeaseTimeToLive", lambda: {"ID": self.lease(), "keys": self.chance(0.7)}),
            ("LeaseLeases", dict),
        ), (22, 25, 6, 26, 1.5, 5, 1.5, 1.5, 3, 1))[0]
        return {"do": method, "request": make()}

    def user_call(self):
        """Leaves out "`Compact`", "Lease calls and alarms" and "Renewing and listing leases"."""
        while True:
            method, request = self.one(
                ("Range", self.range()), ("Range", self.range()), ("Put", self.lone_put()),
                ("DeleteRange", self.delete()), ("Txn", self.txn(guarded=True)),
                ("UserGet", {"name": self.one(*USERS)}), ("RoleGet", {"role": self.one(*ROLES)}),
                self.one(("UserList", {}), ("RoleList", {}), ("RoleAdd", {"name": "r1"})))
            if is_valid(request):
                return {"do": method, "request": request, "user": self.one(*USERS, *USERS, "")}

    def admin_call(self):
        user = self.one(*USERS) if self.chance(0.93) else self.one("", "root", "nobody")
        role = self.one(*ROLES) if self.chance(0.93) else self.one("", "root", "none")
        password = self.one(*PASSWORDS)
        span = dict(zip(("key", "range_end"), self.one(*GRANTS)))
        permission = {"permType": self.one("READ", "WRITE", "READWRITE", "READWRITE"), **span}
        method, request = self.random.choices((
            ("UserAdd", {"name": user, "password": password}), ("RoleAdd", {"name": role}),
            ("UserGrantRole", {"user": user, "role": role}),
            ("RoleGrantPermission", {"name": role, **self.maybe(0.98, perm=permission)}),
            ("RoleRevokePermission", {"role": role, **span}),
            ("UserRevokeRole", {"name": user, "role": role}),
            ("UserChangePassword", {"name": user, "password": password}),
            ("UserDelete", {"name": user}), ("RoleDelete", {"role": role}),
            ("UserGet", {"name": user}), ("RoleGet", {"role": role}), ("UserList", {}),
            ("RoleList", {}), ("Authenticate", {"name": user, "password": password}),
            ("AuthEnable", {}), ("AuthDisable", {}), ("AuthStatus", {}),
        ), (5, 5, 7, 12, 3, 1, 1, 0.7, 0.7, 2, 3, 1, 1, 2, 3, 0.5, 1))[0]
        return {"do": method, "request": request}

    def step(self, with_auth):
        kind = self.random.choices(("data", "watch", "cancel", "replay", "admin", "user"),
                                   (50, 3, 1, 1, 25 * with_auth, 30 * with_auth))[0]
        if kind in ("watch", "replay"):
            return {"do": kind, "request": self.watch()}
        if kind == "cancel":
            return {"do": kind, "request": {"watch_id": self.one(*WATCH_IDS)}}
        call = {"data": self.data_call, "admin": self.admin_call, "user": self.user_call}[kind]()
        return {**call, "via": self.one("grpc", "json")}


def operations(txn):
    """All of a transaction's, at every depth."""
    for operation in (*txn["success"], *txn["failure"]):
        yield operation
        if "request_txn" in operation:
            yield from operations(operation["request_txn"])


def covers(span, key):
    end = span.get("range_end", "")
    return key == span["key"] if not end else span["key"] <= key and (end == "\0" or key < end)


def is_valid(request):
    """For "A request with two faults". It takes no nested transaction."""
    if "compare" not in request:
        end = request.get("range_end", "")
        if end not in ("", "\0") and end <= request["key"]:  # "A request that names no key".
            return False
        return not (request.get("key") == "" or request.get("ignore_value") and request["value"]
                    or request.get("ignore_lease") and request.get("lease"))
    for branch in (request["success"], request["failure"]):
        puts = [each["request_put"] for each in branch if "request_put" in each]
        writes = puts + [each["request_delete_range"] for each in branch
                         if "request_delete_range" in each]
        if any(covers(write, put["key"]) for put in puts for write in writes if write is not put):
            return False
        if len(branch) > MAX_OPERATIONS or not all(each and is_valid(*each.values())
                                                   for each in branch):
            return False
    return (any(request.values()) and len(request["compare"]) <= MAX_OPERATIONS
            and all(map(is_valid, request["compare"])))


def may_fail_twice(txn):
    """For "A request with two faults", where only the state can tell."""
    puts = [each.get("request_put", {}) for each in operations(txn)]
    return (any(put.keys() & {"lease", "ignore_value", "ignore_lease"} for put in puts)
            and any("revision" in each.get("request_range", {}) for each in operations(txn)))


def deletes_a_nested_put(txn):
    """For "A put, and a later nested delete of its key"."""
    for branch in (txn["success"], txn["failure"]):
        puts = []
        for nested in (each["request_txn"] for each in branch if "request_txn" in each):
            inner = list(operations(nested))
            deletes = [each["request_delete_range"] for each in inner
                       if "request_delete_range" in each]
            if any(covers(span, key) for span in deletes for key in puts):
                return True
            puts += [each["request_put"]["key"] for each in inner if "request_put" in each]
    return False


def deletes_its_own_put(txn):
    """For "`prev_kv` of a key that one transaction puts and deletes"."""
    puts = []
    for operation in operations(txn):
        if put := operation.get("request_put"):
            puts.append(put["key"])
        span = operation.get("request_delete_range", {})
        if span.get("range_end") == "\0" and any(covers(span, key) for key in puts):
            return True
    return False


def keeps_what_it_deleted(txn):
    """For "`ignore_value` or `ignore_lease` after a from-key delete of that key"."""
    deletes = []
    for operation in operations(txn):
        if operation.get("request_delete_range", {}).get("range_end") == "\0":
            deletes.append(operation["request_delete_range"])
        put = operation.get("request_put", {})
        if put.keys() & {"ignore_value", "ignore_lease"} and any(covers(span, put["key"])
                                                                 for span in deletes):
            return True
    return False


def sequence(random, length):
    steps, with_auth = Steps(random), random.random() < 0.4
    root = [{"do": "UserAdd", "request": {"name": "root", "password": "pw"}, "via": "grpc"},
            {"do": "UserGrantRole", "request": {"user": "root", "role": "root"}, "via": "grpc"}]
    return root * with_auth + [steps.step(with_auth) for _ in range(length)]
