"""Where our servers listen."""

import socket
from contextlib import suppress

from boaw_mlops.errors import InputError

LOOPBACK = "127.0.0.1"


def check_port(port: int, host: str = LOOPBACK) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {url(host, port)}: {error}. Choose another --port."
        ) from None


def free_port(usual: int) -> int:
    """Give the usual port on this machine, or another if some program has that."""
    with suppress(InputError):
        check_port(usual)
        return usual
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def url(host: str, port: int) -> str:
    """Spell a server's address.

    >>> url("::1", 5001)
    'http://[::1]:5001'
    """
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
