"""Ports that no other test process on this machine is given.

A server that restarts needs its port back, so the kernel cannot choose the ports. Each process
reserves a block below the kernel's ephemeral range instead. The reservation is an abstract Unix
socket, which the kernel releases however the process ends.
"""

import functools
import itertools
import socket

HOST = "127.0.0.1"
BLOCK_SIZE = 250
BLOCKS = range(11000, 32000, BLOCK_SIZE)

_reservations = []


def reserve(name):
    """Returns a socket that holds the name until it is closed, or None if another process does."""
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0holdfast-test-{name}")
    except OSError:
        holder.close()
        return None
    return holder


@functools.cache
def _own_ports():
    for first in BLOCKS:
        if reservation := reserve(f"ports-{first}"):
            _reservations.append(reservation)
            return itertools.cycle(range(first, first + BLOCK_SIZE))
    raise AssertionError("other test processes hold every block of ports")


def free_port(run=1):
    """Returns the first of `run` ports in a row that are free on every local address."""
    found = []
    for port in itertools.islice(_own_ports(), BLOCK_SIZE + run):
        try:
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", port))
        except OSError:
            continue
        found = [*found, port] if found[-1:] == [port - 1] else [port]
        if len(found) == run:
            return found[0]
    raise AssertionError("every port of this process's block is in use")
