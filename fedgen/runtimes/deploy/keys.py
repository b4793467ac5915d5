"""TLS certificates, and the keys by which sites prove who they are."""

import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedgen.errors import FedgenError
from fedgen.files import atomic_path

LOOPBACK = "127.0.0.1"
_VALIDITY = timedelta(days=3650)
_NO_PASSWORD = serialization.NoEncryption()
_CURE = "A site makes its keys with `fedgen deploy key`."


@dataclass(frozen=True)
class TlsFiles:
    folder: Path

    @property
    def authority(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def certificate(self) -> Path:
        return self.folder / "server.crt"

    @property
    def key(self) -> Path:
        return self.folder / "server.key"

    def create(self, host: str) -> None:
        """A new authority signs one certificate, for `host` and loopback. Its key is not kept."""
        signer, server = _new_key(), _new_key()
        signs_certificates = x509.KeyUsage(
            key_cert_sign=True,
            crl_sign=True,
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        authority = (
            _certificate("fedgen authority", signer, signer)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
        )
        names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys([host, LOOPBACK])))
        certificate = (
            _certificate("fedgen server", server, signer)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(names, critical=False)
        )
        for path, unsigned in ((self.authority, authority), (self.certificate, certificate)):
            path.write_bytes(unsigned.sign(signer, hashes.SHA384()).public_bytes(Encoding.PEM))
        write_private(
            self.key, server.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, _NO_PASSWORD)
        )


def write_private(path: Path, content: bytes | str) -> None:
    """No other user can read the file at any moment."""
    with atomic_path(path) as scratch:
        descriptor = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)


def create_node_key(path: Path) -> None:
    write_private(path, _new_key().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, _NO_PASSWORD))


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = serialization.load_ssh_private_key(path.read_bytes(), None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise FedgenError(f"{path} is not an OpenSSH ECDSA private key without a password. {_CURE}")


def public_half(private_file: Path) -> ec.EllipticCurvePublicKey:
    return read_private_key(private_file).public_key()


def read_public_key(path: Path) -> ec.EllipticCurvePublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_ssh_public_key(path.read_bytes().strip())
        if isinstance(key, ec.EllipticCurvePublicKey):
            return key
    raise FedgenError(f"{path} is not an OpenSSH ECDSA public key. {_CURE}")


def write_public_key(path: Path, key: ec.EllipticCurvePublicKey) -> None:
    path.write_bytes(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n")


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(
    subject: str, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    def named(name: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])

    now = datetime.now(UTC)
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(named(subject))
        .issuer_name(named("fedgen authority"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        # Another machine's clock may run behind.
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _VALIDITY)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(signer_id, critical=False)
    )
