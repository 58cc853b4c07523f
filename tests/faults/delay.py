"""Delays the packets between some namespaces of a Network.

The hub routes them through a TUN device, which a thread here reads and writes back to. Unlike a
relay, this leaves TCP's handshakes, refusals and losses as they are, and it needs no netem.
"""

import fcntl
import heapq
import itertools
import os
import select
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .network import DELAY_DEVICE, Link, Network

_TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
_ROUTING_TABLE = 100


def _carry(device: int, seconds: dict[Link, float], stopping: threading.Event) -> None:
    held: list[tuple[float, int, bytes]] = []
    order = itertools.count()
    while not stopping.is_set():
        wait = max(0, held[0][0] - time.monotonic()) if held else 0.1
        if select.select([device], [], [], wait)[0]:
            packet = os.read(device, 65536)
            # The third bytes of IPv4's addresses name the namespaces.
            if packet[0] >> 4 == 4 and (delay := seconds.get((packet[14], packet[18]))):
                heapq.heappush(held, (time.monotonic() + delay, next(order), packet))
        while held and held[0][0] <= time.monotonic():
            with suppress(OSError):
                os.write(device, heapq.heappop(held)[2])


@contextmanager
def delayed_links(network: Network, seconds: dict[Link, float]) -> Iterator[None]:
    """The calling thread must be in the network's hub."""
    with open("/dev/net/tun", "r+b", buffering=0) as device:
        request = struct.pack("16sH", DELAY_DEVICE.encode(), _IFF_TUN | _IFF_NO_PI)
        fcntl.ioctl(device, _TUNSETIFF, request)
        network.in_hub(f"ip link set {DELAY_DEVICE} txqueuelen 10000 up")
        for name in ("all", DELAY_DEVICE):  # The packets come back from where no route leads.
            network.in_hub(f"tee /proc/sys/net/ipv4/conf/{name}/rp_filter", "0")
        network.in_hub(f"ip route add default dev {DELAY_DEVICE} table {_ROUTING_TABLE}")
        for sender, receiver in seconds:
            network.in_hub(f"ip rule add iif m{sender} to {network.address(receiver)} "
                           f"table {_ROUTING_TABLE}")
        stopping = threading.Event()
        carrier = threading.Thread(target=_carry, args=(device.fileno(), seconds, stopping))
        carrier.start()
        try:
            yield
        finally:
            stopping.set()
            carrier.join()
