"""Who made a request: the client behind any proxies, and the keyed hash that stands for it."""

import hashlib
import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

# No visitor arrives from the internet with one of these, so a forwarded address they report is believed.
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16")
PRIVATE_V6 = ("::1/128", "fc00::/7", "fe80::/10")
MAX_HOPS = 20


class Clients:
    def __init__(self, trusted_proxies: Sequence[str]) -> None:
        self.trusted = [ipaddress.ip_network(net) for net in (*PRIVATE, *PRIVATE_V6, *trusted_proxies)]
        self._hop = lru_cache(1 << 17)(self._read_hop)

    def address(self, forwarded: str, peer: str) -> tuple[str]:
        """The nearest hop that is not a trusted proxy. What lies beyond it could be forged."""
        if not forwarded and "," not in peer and ":" not in peer:
            return (peer,)
        *earlier, client = f"{forwarded},{peer}".rstrip(", ").rsplit(",", MAX_HOPS)
        client, is_address, is_trusted = self._hop(client.strip())
        is_trusted |= client in {"unix:", "localhost"}
        while is_trusted and earlier:
            hop, is_address, is_trusted = self._hop(earlier.pop().strip())
            client = hop if is_address else client
        return (client,)

    def _read_hop(self, text: str) -> tuple[str, bool, bool]:
        """A hop without its port, whether it is an address, and whether that is trusted."""
        bare = re.fullmatch(r"\[(.*)\](?::\d+)?|([\d.]+):\d+", text[:100])
        try:
            address: Address = ipaddress.ip_address(
                (bare[1] or bare[2] or "" if bare else text).split("%")[0]
            )
        except ValueError:
            return text, False, False
        address = getattr(address, "ipv4_mapped", None) or address
        return str(address), True, any(address in network for network in self.trusted)


class Hasher:
    """Keyed BLAKE2. It travels to the executors inside a function, where no plan or log shows it."""

    def __init__(self, key: str) -> None:
        self._secret = hashlib.sha256(key.encode(errors="surrogateescape")).digest()

    def __call__(self, *parts: str) -> tuple[str]:
        return (hashlib.blake2s("\n".join(parts).encode(), key=self._secret, digest_size=8).hexdigest(),)

    def for_text(self) -> "hashlib._Hash":
        """A running hash for a log's text. Without the key, one could test guesses at a line's address."""
        return hashlib.sha256(self._secret)

    def fingerprint(self) -> str:
        return hashlib.pbkdf2_hmac("sha256", self._secret, b"cocluster key", 20_000, 8).hex()
