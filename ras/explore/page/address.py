"""The server's host and port. Separate from `server`, so that the port check imports no web libraries."""

import socket

from ras.errors import InputError

LOOPBACK_HOST = "127.0.0.1"


def require_free_port(port: int) -> None:
    """Raise `InputError` if `port` cannot be bound on the loopback interface."""
    try:
        socket.create_server((LOOPBACK_HOST, port)).close()
    except OSError:
        raise InputError(f"port={port} is in use or not permitted; port=0 selects a free port") from None
