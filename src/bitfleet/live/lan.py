"""What a phone on the same network needs: this computer's address, and HTTPS, as cameras require."""

import datetime
import ipaddress
import socket
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bitfleet.errors import BitfleetError, quoted

_HOME_NETWORKS = [ipaddress.ip_network(each) for each in ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12")]
_VIRTUAL_INTERFACES = (
    "docker",
    "br-",
    "virbr",
    "veth",
    "vmnet",
    "vmware",
    "vbox",
    "tun",
    "utun",
    "wg",
    "bridge",
)
_VALID_DAYS = 30


def lan_addresses() -> list[str]:
    """This computer's private IPv4 addresses, the likeliest to reach a phone first. Nothing is sent."""
    is_up = {name: status.isup for name, status in psutil.net_if_stats().items()}
    ranked = sorted(
        (name.lower().startswith(_VIRTUAL_INTERFACES), rank, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and is_up.get(name)
        for rank, network in enumerate(_HOME_NETWORKS)
        if ipaddress.ip_address(entry.address) in network
    )
    if not ranked:
        raise BitfleetError(
            "this computer is on no private network. Join one, or name its address: --address"
        )
    return [address for *_, address in ranked]


def checked_address(typed: str) -> str:
    with suppress(ValueError):
        if not (address := ipaddress.IPv4Address(typed.strip())).is_unspecified:
            return str(address)
    raise BitfleetError(f"--address takes one IPv4 address of this computer, not {quoted(typed)}")


def self_signed(address: str) -> ssl.SSLContext:
    """A certificate for this run alone. Its key is on disk only while it is being loaded."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "bitfleet live")])
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)  # the phone's clock may lag
    end = start + datetime.timedelta(days=_VALID_DAYS)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key.pem").write_bytes(private + certificate.public_bytes(pem))
        context.load_cert_chain(Path(folder, "key.pem"))
    return context
