"""Certificate chains and revocations, each with the verdicts of Holdfast and of etcd 3.5.16.

The integration tests hold Holdfast to its verdicts, and the acceptance tests hold etcd to its own.
"""

import functools
from dataclasses import dataclass, field, replace

from .ports import HOST
from .x509 import (ANY_USE, CLIENT, CODE_SIGNING, DATA_ENCIPHERMENT, KEY_ENCIPHERMENT, NULL, SERVER,
                   SIGNATURE, Certificate, alternative_names, authority_key_id, basic_constraints,
                   bits, extended_usage, extension, integer, key_usage, name, name_constraints,
                   policies, sequence, subject_key_id)

# Where a chain is shown: to a client port, to a peer port, or to somebody who dials.
AS_CLIENT, AS_PEER, AS_SERVER = ROLES = ("client", "peer", "server")
# For the allowed-hostname flags.
ALLOWED_HOSTS = ("one.test", "a.wild.test", "dotted.test.", "a.short", "a.under_score.test",
                 "10.1.2.3")


@dataclass(frozen=True)
class Case:
    shown: list
    trusted: list
    revoked: list = field(default_factory=list)  # Serial numbers, for a list that one CA signs.
    cause: str = ""  # Part of Holdfast's message, where it refuses.
    refused: tuple = ()
    refused_by_etcd: tuple = ()

    def refuse(self, cause, roles=ROLES, etcd=None):
        """`etcd` names the roles in which etcd refuses it, if those are others."""
        return replace(self, cause=cause, refused=roles,
                       refused_by_etcd=roles if etcd is None else etcd)


def chain(*middles, root=None, **leaf):
    """From the arguments of each Certificate. The intermediates come from the root down."""
    path = [Certificate(ca=True, **(root or {}))]
    for middle in middles:
        path.append(Certificate(path[-1], ca=True, **middle))
    return Case([Certificate(path[-1], **leaf), *path[:0:-1]], path[:1])


def names(*texts):
    return alternative_names(f"IP:{HOST}", *texts)


def usages():
    encipher = key_usage(KEY_ENCIPHERMENT, DATA_ENCIPHERMENT)

    def netscape(position, critical=False):
        return extension("2.16.840.1.113730.1.1", bits(position), critical)

    return {
        "a plain leaf": chain(),
        "RSA for encipherment alone": chain(key="RSA-2048", usage=encipher),
        "ECDSA for encipherment alone": chain(usage=encipher),
        "no usage of either kind": chain(usage=None, uses=None, basic=None),
        "anyExtendedKeyUsage": chain(uses=extended_usage(ANY_USE)),
        "anyExtendedKeyUsage in the CAs": chain({"uses": extended_usage(ANY_USE)},
                                                root={"uses": extended_usage(ANY_USE)}),
        "nsCertType for clients": chain(netscape=netscape(0)),
        "nsCertType for servers": chain(netscape=netscape(1)),
        "nsCertType for mail in the CA": chain({"netscape": netscape(6)}),
        "a critical nsCertType": chain(netscape=netscape(1, True)).refuse("critical"),
        "serverAuth alone": chain(uses=extended_usage(SERVER)).refuse(
            "wrong use", (AS_CLIENT, AS_PEER)),
        "clientAuth alone": chain(uses=extended_usage(CLIENT)).refuse(
            "wrong use", (AS_PEER, AS_SERVER), etcd=(AS_SERVER,)),
        "codeSigning alone": chain(uses=extended_usage(CODE_SIGNING)).refuse("wrong use"),
        "an unknown use alone": chain(uses=extended_usage("1.2.3.4")).refuse("wrong use"),
        "server-gated crypto alone": chain(
            uses=extended_usage("2.16.840.1.113730.4.1")).refuse("wrong use"),
        "an intermediate for servers": chain({"uses": extended_usage(SERVER)}).refuse(
            "wrong use", (AS_CLIENT, AS_PEER)),
        "a root for clients, and a leaf for anything": chain(
            root={"uses": extended_usage(CLIENT)}, uses=extended_usage(ANY_USE)).refuse(
            "wrong use", (AS_SERVER,)),
    }


def paths():
    def twins(label, **options):
        return [Certificate(ca=True, subject=name(label), **options), Certificate(
            ca=True, subject=name(label))]

    first, second, absent = twins("first twin"), twins("second twin"), twins("absent twin")
    lapsed = Certificate(ca=True, days=(-9, -1))
    renewed = Certificate(ca=True, subject=lapsed.subject, key=lapsed.key)
    root, stranger = Certificate(ca=True), Certificate(ca=True)
    middle = Certificate(root, ca=True)
    leaf = Certificate(middle)
    crossed = Certificate(stranger, ca=True, subject=middle.subject, key=middle.key)
    old_middle = Certificate(root, ca=True, subject=middle.subject, key=middle.key, days=(-9, -1))
    alone = Certificate(stranger, ca=True)
    own, pinned = Certificate(), Certificate(stranger)
    one = {"subject": name("one name")}
    return {
        "the subject of its CA": chain(root={"subject": name("same")}, subject=name("same")),
        "one subject for all three": chain(one, root=one, **one),
        "the first of two CAs of one name": Case([Certificate(first[0])], first),
        "the second of two CAs of one name": Case([Certificate(second[1])], second),
        "an untrusted CA with a trusted name": Case([Certificate(absent[1])], absent[:1]).refuse(
            "unknown CA"),
        "an expired root beside its renewal": Case([Certificate(lapsed)], [lapsed, renewed]),
        "a key id that is not its CA's": chain(root={"id": subject_key_id(b"a")},
                                               id=authority_key_id(b"b")),
        "three intermediates": chain({}, {}, {}),
        "the root shown too": Case([leaf, middle, root], [root]),
        "a disordered chain with a stranger": Case([leaf, root, stranger, middle], [root]),
        "a cross-signed intermediate first": Case([leaf, crossed, middle], [root]),
        "an expired intermediate first": Case([leaf, old_middle, middle], [root]),
        "a missing intermediate": Case([leaf], [root]).refuse("unknown CA"),
        "a trusted intermediate without its root": Case([Certificate(alone)], [alone]),
        "a trusted self-signed leaf": Case([own], [own]),
        "a trusted leaf of an unknown CA": Case([pinned], [pinned]),
        "an untrusted self-signed leaf": Case([Certificate()], []).refuse("unknown CA"),
        "an untrusted root that is shown": Case([Certificate(stranger), stranger], []).refuse(
            "unknown CA"),
        "an issuer in another encoding": chain(
            root={"subject": name("coded")}, issuer_name=name("coded", string_tag=0x13)).refuse(
            "unknown CA"),
    }


def authorities():
    def limit(length):
        return {"basic": basic_constraints(True, length)}

    trusted_leaf = Certificate(usage=None)
    return {
        "a leaf that is a CA": chain(basic=basic_constraints(True)),
        "CAs without a key usage": chain({"usage": None}, root={"usage": None}),
        "a root of version 1": chain(root={"version": 1}),
        "an intermediate of version 1": chain({"version": 1}).refuse("not a CA"),
        "a leaf of version 1": chain(version=1).refuse(
            "wrong name", (AS_PEER, AS_SERVER), etcd=(AS_SERVER,)),
        "a root without basic constraints": chain(root={"basic": None}).refuse("not a CA"),
        "an intermediate without them": chain({"basic": None}).refuse("not a CA"),
        "an intermediate that is no CA": chain({"basic": basic_constraints(False)}).refuse(
            "not a CA"),
        "signed by a trusted leaf": Case([Certificate(trusted_leaf)], [trusted_leaf]).refuse(
            "not a CA"),
        "a root without keyCertSign": chain(root={"usage": key_usage(SIGNATURE)}).refuse(
            "keyCertSign"),
        "an intermediate without it": chain({"usage": key_usage(SIGNATURE)}).refuse("keyCertSign"),
        "path lengths that just fit": chain(limit(0), root=limit(1)),
        "beyond the root's path length": chain({}, root=limit(0)).refuse("path too long"),
        "beyond an intermediate's": chain(limit(0), {}).refuse("path too long"),
        "beyond it, by a self-issued CA": chain(
            {"subject": name("twice")}, root={"subject": name("twice"), **limit(0)}).refuse(
            "path too long"),
        "an expired leaf": chain(days=(-9, -1)).refuse("expired"),
        "an expired intermediate": chain({"days": (-9, -1)}).refuse("expired"),
        "an expired root": chain(root={"days": (-9, -1)}).refuse("expired"),
        "a leaf from tomorrow": chain(days=(1, 9)).refuse("not valid until"),
        "a root from tomorrow": chain(root={"days": (1, 9)}).refuse("not valid until"),
    }


def extensions():
    unknown = functools.partial(extension, "1.2.3.4", NULL)
    demands = {"policies": policies("1.2.3"),
               "demand": extension("2.5.29.36", sequence(integer(0, tag=0x80)), critical=True)}
    return {
        "an unknown extension": chain(more=unknown()),
        "an unknown critical one": chain(more=unknown(True)).refuse("critical"),
        "the same in the root": chain(root={"more": unknown(True)}).refuse("critical"),
        "a critical key id": chain(id=subject_key_id(b"a", True)).refuse("critical"),
        "an extension twice": chain(more=unknown(), again=unknown()).refuse("twice"),
        "a negative serial number": chain(serial=-5),
        "a policy that is demanded": chain(demands, policies=policies("1.2.3")),
        "another policy": chain(demands, policies=policies("1.2.4")).refuse("wrong policy"),
        "no policy": chain(demands).refuse("wrong policy"),
        "no alternative names": chain(names=None, subject=name(HOST)).refuse(
            "wrong name", (AS_PEER, AS_SERVER), etcd=(AS_SERVER,)),
        "another address": chain(names=alternative_names("IP:127.9.9.9")).refuse(
            "wrong name", (AS_SERVER,), etcd=(AS_PEER, AS_SERVER)),
        "its address in IPv6's form": chain(names=alternative_names(f"IP:::ffff:{HOST}")),
        "a name that is not ASCII": chain(names=names("DNS:é.test")).refuse("bad extension"),
    }


def constraints():
    def under(claimed, *arguments, subject=None, **options):
        return chain({"limits": name_constraints(*arguments, **options)}, names=names(*claimed),
                     subject=subject)

    def barred(*arguments, etcd=None, **options):
        return under(*arguments, **options).refuse("name constraint", etcd=etcd)

    domain, organisation = ["DNS:in.test"], {"permitted": ["O:in"], "critical": False}
    return {
        "permitted names": under(["DNS:in.test", "DNS:A.In.test", "DNS:*.in.test"], domain),
        "a common name outside them": under([], domain, subject=name("out.test")),
        "one name outside them": barred(["DNS:in.test", "DNS:out.test"], domain),
        "a name that only ends alike": barred(["DNS:within.test"], domain),
        "the domain of a leading dot": barred(["DNS:in.test"], ["DNS:.in.test"]),
        "an excluded name": barred(["DNS:a.in.test"], excluded=domain),
        "a wildcard over an excluded name": barred(["DNS:*.test"], excluded=domain, etcd=()),
        "a permitted network": under([], ["IP:127.0.0.0/8"]),
        "another network": barred([], ["IP:10.0.0.0/8"]),
        "an IPv6 address under IPv4's": barred(["IP:::1"], ["IP:127.0.0.0/8"]),
        "an excluded network": barred([], excluded=["IP:127.0.0.0/8"]),
        "a mailbox in a subdomain": under(["email:a@b.in.test"], ["email:in.test"]),
        "another mailbox": barred(["email:a@in.test"], ["email:b@in.test"]),
        "a URI in a subdomain": under(["URI:spiffe://a.in.test:1/b"], ["URI:in.test"]),
        "the same, excluded": barred(["URI:spiffe://a.in.test/b"], excluded=["URI:in.test"]),
        "a URI without a host": barred(["URI:urn:in.test"], ["URI:in.test"]),
        "outside the root's constraints": chain(
            {}, root={"limits": name_constraints(domain)}, names=names("DNS:out.test")).refuse(
            "name constraint"),
        "an intermediate outside them": chain(
            {"names": names("DNS:out.test")}, root={"limits": name_constraints(domain)}).refuse(
            "name constraint"),
        "a permitted subject": under([], subject=name("a", "in"), **organisation),
        "another subject": barred([], subject=name("a", "out"), etcd=(), **organisation),
        "a critical constraint on subjects": under([], ["O:in"], subject=name("a", "in")).refuse(
            "bad extension"),
    }


def algorithms():
    rsa = {"key": "RSA-2048"}
    return {
        "RSA with SHA-512": chain(root=rsa, digest="SHA512", **rsa),
        "RSA-PSS": chain(root=rsa, salt=32),
        "RSA-PSS with an odd salt": chain(root=rsa, salt=64).refuse("signature"),
        "P-384 and P-521": chain(root={"key": "SECP521R1"}, key="SECP384R1", digest="SHA384"),
        "Ed25519": chain(root={"key": "Ed25519"}, key="Ed25519"),
        "a CA with Ed448": chain({"key": "Ed448"}).refuse("unsupported key"),
        "a CA on secp256k1": chain({"key": "SECP256K1"}).refuse("unsupported key"),
        "a root that signs itself with SHA-1": chain(root={"digest": "SHA1", **rsa}),
        "a leaf signed with SHA-1": chain(root=rsa, digest="SHA1").refuse("weak"),
        "an intermediate signed with SHA-1": chain({"digest": "SHA1"}).refuse("weak"),
        "a leaf signed with MD5": chain(root=rsa, digest="MD5").refuse("weak"),
        "a leaf signed with SHA-224": chain(digest="SHA224").refuse("signature"),
        "a leaf with RSA-1024": chain(key="RSA-1024").refuse("weak key", etcd=()),
        "an intermediate with RSA-1024": chain({"key": "RSA-1024"}).refuse("weak key", etcd=()),
        "a root with RSA-1024": chain(root={"key": "RSA-1024"}).refuse("weak key", etcd=()),
    }


@functools.cache
def list_signer():
    return Certificate(ca=True, serial=1)


def revocations():
    """etcd looks at its list only when it is called, and never when it dials."""
    def listed(shown, trusted, certificate, etcd=(AS_CLIENT, AS_PEER)):
        return Case(shown, trusted, [certificate.serial]).refuse("revoked", etcd=etcd)

    root, other = list_signer(), Certificate(ca=True)
    middle, shown, bundled, unused = (Certificate(root, ca=True) for _ in range(4))
    own, below, foreign = Certificate(root), Certificate(middle), Certificate(other)
    return {
        "not listed": Case([Certificate(middle), middle], [root]),
        "listed by its issuer": listed([own], [root], own),
        "listed by its issuer's root": listed([below, middle], [root], below),
        "listed by an unrelated CA": listed([foreign], [other], foreign),
        "a listed intermediate": listed([Certificate(shown), shown], [root], shown),
        "a listed one that is only shown": listed([Certificate(root), unused], [root], unused),
        "a listed one in the bundle": listed([Certificate(bundled)], [bundled], bundled, etcd=()),
        "a root with a listed serial number": Case([Certificate(root)], [root], [root.serial]),
    }


@functools.cache
def all_cases():
    groups = [usages(), paths(), authorities(), extensions(), constraints(), algorithms(),
              revocations()]
    cases = {title: case for group in groups for title, case in group.items()}
    assert len(cases) == sum(map(len, groups))
    return cases


@functools.cache
def host_cases():
    """For a port that admits only ALLOWED_HOSTS, which are matched as a dialled host is."""
    def claiming(text):
        return chain(names=names(text))

    good = ["DNS:ONE.test", "DNS:*.wild.test", "DNS:dotted.test", "DNS:dotted.test.", "DNS:*.short",
            "DNS:*.under_score.test", "IP:10.1.2.3"]
    bad = ["DNS:one.test.", "DNS:a.one.test", "DNS:*.one.test", "DNS:a*.wild.test", "DNS:*",
           "DNS:*.*.test", "DNS:a.*.test", "DNS:10.1.2.3", "DNS:one.test\0.evil", "URI:one.test"]
    return {**{text: claiming(text) for text in good},
            **{text: claiming(text).refuse("wrong name") for text in bad},
            "a common name": chain(subject=name("one.test")).refuse("wrong name")}
