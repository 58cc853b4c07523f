"""Writes certificates and revocation lists field by field, including those that tools refuse to."""

import base64
import datetime
import functools
import ipaddress
import itertools

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa

from .ports import HOST

_numbers = itertools.count(0x1000)


def der(tag, *parts):
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = len(body).to_bytes(max(1, (len(body).bit_length() + 7) // 8), "big")
    return bytes([tag, *([0x80 + len(size)] if len(body) > 127 else [])]) + size + body


def sequence(*parts):
    return der(0x30, *parts)


def integer(value, tag=2):
    return der(tag, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))


def oid(text):
    first, second, *rest = map(int, text.split("."))
    body = b""
    for number in (40 * first + second, *rest):
        shifts = range(max(number.bit_length() - 1, 0) // 7 * 7, -1, -7)
        body += bytes(number >> shift & 127 | (128 if shift else 0) for shift in shifts)
    return der(6, body)


def bits(*positions):
    value = sum(0x80 >> position for position in positions)
    return der(3, bytes([7 - max(positions), value]))


def days_from_now(days):
    moment = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days)
    return der(0x17, moment.strftime("%y%m%d%H%M%SZ"))


def name(common_name, organisation=None, string_tag=0x0c):
    fields = {"2.5.4.10": organisation, "2.5.4.3": common_name}
    return sequence(*(der(0x31, sequence(oid(kind), der(string_tag, text)))
                      for kind, text in fields.items() if text))


def pem(label, body):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(body).decode()}-----END {label}-----\n"


TRUE, NULL = der(1, b"\xff"), der(5)
SIGNATURE, KEY_ENCIPHERMENT, DATA_ENCIPHERMENT, CERT_SIGN = 0, 2, 3, 5
SERVER, CLIENT, CODE_SIGNING = (f"1.3.6.1.5.5.7.3.{number}" for number in (1, 2, 3))
ANY_USE = "2.5.29.37.0"


def extension(kind, value, critical=False):
    return sequence(oid(kind), TRUE if critical else b"", der(4, value))


def basic_constraints(ca, path_length=None):
    limit = b"" if path_length is None else integer(path_length)
    return extension("2.5.29.19", sequence(TRUE if ca else b"", limit), critical=True)


def key_usage(*positions):
    return extension("2.5.29.15", bits(*positions), critical=True)


def extended_usage(*uses):
    return extension("2.5.29.37", sequence(*map(oid, uses)))


def general_name(text):
    """From "DNS:host", "IP:address", "IP:network/bits", "email:box", "URI:uri" or "O:name"."""
    kind, _, value = text.partition(":")
    if kind == "O":
        return der(0xa4, name(None, value))
    if kind != "IP":
        return der({"email": 0x81, "DNS": 0x82, "URI": 0x86}[kind], value)
    address = ipaddress.ip_interface(value)
    return der(0x87, address.ip.packed, address.netmask.packed if "/" in value else b"")


def alternative_names(*names):
    return extension("2.5.29.17", sequence(*map(general_name, names)))


def name_constraints(permitted=(), excluded=(), critical=True):
    lists = (der(tag, *(sequence(general_name(each)) for each in names))
             for tag, names in ((0xa0, permitted), (0xa1, excluded)) if names)
    return extension("2.5.29.30", sequence(*lists), critical)


def subject_key_id(value, critical=False):
    return extension("2.5.29.14", der(4, value), critical)


def authority_key_id(value):
    return extension("2.5.29.35", sequence(der(0x80, value)))


def policies(*kinds):
    return extension("2.5.29.32", sequence(*(sequence(oid(kind)) for kind in kinds)))


@functools.cache
def _rsa_key(size, _role):
    return rsa.generate_private_key(65537, size)


def new_key(kind, role):
    """RSA keys are slow to make, so those of one size and role are the same."""
    if kind.startswith("RSA-"):
        return _rsa_key(int(kind[4:]), role)
    if kind.startswith("Ed"):
        return (ed448.Ed448PrivateKey if kind == "Ed448" else ed25519.Ed25519PrivateKey).generate()
    return ec.generate_private_key(getattr(ec, kind)())


def signed(make_body, key, digest="SHA256", salt=None):
    """`make_body` is given the algorithm's identifier. With `salt`, RSA uses PSS and SHA-256."""
    hasher = getattr(hashes, digest)()
    if isinstance(key, ec.EllipticCurvePrivateKey):
        number = {"SHA1": "1", "SHA224": "3.1", "SHA256": "3.2", "SHA384": "3.3"}[digest]
        algorithm, how = sequence(oid(f"1.2.840.10045.4.{number}")), [ec.ECDSA(hasher)]
    elif not isinstance(key, rsa.RSAPrivateKey):
        number = 112 if isinstance(key, ed25519.Ed25519PrivateKey) else 113
        algorithm, how = sequence(oid(f"1.3.101.{number}")), []
    elif salt is None:
        number = {"MD5": 4, "SHA1": 5, "SHA256": 11, "SHA512": 13}[digest]
        algorithm = sequence(oid(f"1.2.840.113549.1.1.{number}"), NULL)
        how = [padding.PKCS1v15(), hasher]
    else:
        sha256 = sequence(oid("2.16.840.1.101.3.4.2.1"), NULL)
        algorithm = sequence(oid("1.2.840.113549.1.1.10"), sequence(
            der(0xa0, sha256), der(0xa1, sequence(oid("1.2.840.113549.1.1.8"), sha256)),
            der(0xa2, integer(salt))))
        how = [padding.PSS(padding.MGF1(hasher), salt), hasher]
    body = make_body(algorithm)
    return sequence(body, algorithm, der(3, b"\0", key.sign(body, *how)))


class Certificate:
    """By default a sound leaf for HOST, or with `ca` a sound CA. Without an issuer it signs itself.

    `extensions` replace the default ones of their names (basic, usage, uses and names) or are added
    to them, and None leaves one out. `days` are those of its start and its end, from now.
    """

    def __init__(self, issuer=None, ca=False, subject=None, issuer_name=None, key="SECP256R1",
                 serial=None, days=(-1, 400), version=3, digest="SHA256", salt=None, **extensions):
        self.serial = next(_numbers) if serial is None else serial
        self.subject = subject or name(f"{'ca' if ca else 'leaf'} {next(_numbers)}")
        self.key = new_key(key, (ca, issuer is None)) if isinstance(key, str) else key
        issuer = issuer or self
        defaults = {"basic": basic_constraints(ca), "usage": key_usage(CERT_SIGN)} if ca else {
            "basic": basic_constraints(ca), "usage": key_usage(SIGNATURE),
            "uses": extended_usage(SERVER, CLIENT), "names": alternative_names(f"IP:{HOST}")}
        chosen = filter(None, {**defaults, **extensions}.values())
        first, last = (der(0xa0, integer(2)), der(0xa3, sequence(*chosen)))
        public = self.key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.pem = pem("CERTIFICATE", signed(lambda algorithm: sequence(
            first if version == 3 else b"", integer(self.serial), algorithm,
            issuer_name or issuer.subject, sequence(*map(days_from_now, days)), self.subject,
            public, last if version == 3 else b""), issuer.key, digest, salt))

    def revocation_list(self, serials, days=(-1, 30)):
        """As DER."""
        entries = (sequence(integer(serial), days_from_now(-1)) for serial in serials)
        return signed(lambda algorithm: sequence(
            integer(1), algorithm, self.subject, *map(days_from_now, days), sequence(*entries)),
            self.key)


def write_bundle(path, certificates):
    path.write_text("".join(each.pem for each in certificates))
    return path


def write_identity(stem, chain):
    """Writes STEM.key and then STEM.crt, and returns their paths, the certificate's first."""
    key = stem.with_suffix(".key")
    key.write_bytes(chain[0].key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption()))
    return write_bundle(stem.with_suffix(".crt"), chain), key
