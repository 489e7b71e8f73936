"""A Dask transport that lets in only those who hold the run's key.

Whoever can speak to a Dask process can run code in it, and any user of a machine can reach its
loopback ports. So before Dask reads a byte from a connection, each end proves that it has the key,
by an HMAC of the other's random challenge. TLS would do this too, but it needs certificates, and
drops connections on some Pythons (python/cpython#148594). Only root can read loopback traffic, so
it needs no encryption.
"""

# mypy: allow-untyped-calls, disable-error-code="assignment, override"

import hmac
import secrets
from functools import partial
from typing import Any

from distributed import Security
from distributed.comm import registry, tcp
from distributed.comm.core import CommClosedError
from tornado.iostream import IOStream

PROTOCOL = "keyed"
_BYTES = 32  # of a challenge, and of a proof


class RunKey(Security):
    """The `security` of a local cluster and its client. Dask's TLS settings play no part."""

    def __init__(self, key: bytes) -> None:
        super().__init__(require_encryption=False)
        self.key = key

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return {"key": self.key}

    get_listen_args = get_connection_args


class _Connection(tcp.TCP):
    """A TCP connection whose first read or write waits for the proofs."""

    def __init__(self, key: bytes, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._key, self._is_trusted = key, False

    async def read(self, *arguments: Any, **options: Any) -> Any:
        await self._authenticate()
        return await super().read(*arguments, **options)

    async def write(self, *arguments: Any, **options: Any) -> Any:
        await self._authenticate()
        return await super().write(*arguments, **options)

    async def _authenticate(self) -> None:
        if self._is_trusted:
            return
        try:
            self._is_trusted = bool(self.stream and await _peer_has_key(self.stream, self._key))
        except OSError as error:
            raise CommClosedError(f"{self.peer_address} closed the connection") from error
        finally:
            if not self._is_trusted:
                self.abort()
        if not self._is_trusted:
            raise CommClosedError(f"{self.peer_address} does not have this run's key")


async def _peer_has_key(stream: IOStream, key: bytes) -> bool:
    """Swap challenges, and then proofs.

    A proof names its sender's and its receiver's address, so that it can neither be sent back nor
    be passed on to another connection.
    """

    def proof(challenge: bytes, *ends: object) -> bytes:
        return hmac.digest(key, challenge + repr(ends).encode(), "sha256")

    here, there = stream.socket.getsockname(), stream.socket.getpeername()
    await stream.write(challenge := secrets.token_bytes(_BYTES))
    await stream.write(proof(await stream.read_bytes(_BYTES), here, there))
    return hmac.compare_digest(await stream.read_bytes(_BYTES), proof(challenge, there, here))


class _Connector(tcp.TCPConnector):
    prefix = f"{PROTOCOL}://"

    async def connect(self, *arguments: Any, key: bytes, **options: Any) -> Any:
        self.comm_class = partial(_Connection, key)
        return await super().connect(*arguments, **options)


class _Listener(tcp.TCPListener):
    prefix = f"{PROTOCOL}://"

    def __init__(self, *arguments: Any, key: bytes, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.comm_class = partial(_Connection, key)


class _Backend(tcp.TCPBackend):
    _connector_class, _listener_class = _Connector, _Listener


registry.backends[PROTOCOL] = _Backend()
