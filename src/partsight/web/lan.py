"""Local network addresses and a self-signed certificate. Browsers allow camera access only over HTTPS."""

import datetime
import ipaddress
import socket
from collections.abc import Iterable
from pathlib import Path

import ifaddr
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_VALID_DAYS = 90
_VIRTUAL_ADAPTER_NAMES = ("docker", "br-", "veth", "virbr", "vbox", "virtual", "vmnet", "tun", "tailscale")


def list_ip_addresses() -> list[str]:
    """Return this machine's IPv4 addresses, starting with those that a phone is most likely to reach."""
    addresses = [
        (any(word in adapter.nice_name.lower() for word in _VIRTUAL_ADAPTER_NAMES), ipaddress.ip_address(interface.ip))
        for adapter in ifaddr.get_adapters()
        for interface in adapter.ips
        if isinstance(interface.ip, str)
    ]
    addresses.sort(key=lambda pair: (pair[0], not pair[1].is_private, not str(pair[1]).startswith("192.168.")))
    return [str(address) for _, address in addresses if not (address.is_loopback or address.is_link_local)]


def list_host_names() -> set[str]:
    name = socket.gethostname().lower()
    return {name, f"{name.partition('.')[0]}.local"}


def _create_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def write_certificate(path: Path, hosts: Iterable[str]) -> str:
    """Write a self-signed certificate for `hosts` and its key to one PEM file. Return its SHA-256 fingerprint."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "partsight")])
    start, end = now - datetime.timedelta(1), now + datetime.timedelta(_VALID_DAYS)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(
            x509.SubjectAlternativeName([_create_general_name(host) for host in hosts if host.isascii()]), False
        )
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .sign(key, hashes.SHA256())
    )
    pem, no_encryption = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, no_encryption) + certificate.public_bytes(pem)
    )
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()
