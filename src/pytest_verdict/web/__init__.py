"""The pages that are served: the dashboard and the labelling page.

This file has what they share with MCP over HTTP. Every command imports it, so it is light.
"""

import ipaddress
import socket

from pytest_verdict.core.errors import InputError


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name could resolve elsewhere tomorrow."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_loopback(host_header: str) -> bool:
    """A page elsewhere can point its own name at 127.0.0.1, but it cannot forge this header."""
    name, _, port = host_header.rpartition(":")
    return is_loopback(name if port.isdecimal() else host_header)


def listen(host: str, port: int) -> socket.socket:
    problem = f"Cannot listen on {host}, port {port}"
    if port > 65_535:
        raise InputError(f"{problem}.", remedy="Ports go up to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        remedy = "Choose another with --port or --host."
        raise InputError(f"{problem}: {error.strerror}.", remedy=remedy) from None
    # Connections inherit it. Without it, each reply of several writes waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
