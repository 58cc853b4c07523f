#!/usr/bin/env python3
"""Runs a command with time added to each fsync and fdatasync:  slow_sync.py MS COMMAND...

A seccomp filter hands those two calls to a second process, which lets each go on after the delay.
Unlike LD_PRELOAD that works on Go, and unlike FUSE or ptrace it slows nothing else. The command
keeps this process's id. It needs Linux 5.19, and no privilege.
"""

import collections
import contextlib
import ctypes
import fcntl
import os
import platform
import select
import struct
import sys
import time

# The numbers of seccomp, fsync and fdatasync.
SYSTEM_CALLS = {"x86_64": (317, 74, 75), "aarch64": (277, 82, 83)}
PR_SET_NO_NEW_PRIVS, PR_SET_TIMERSLACK = 38, 29
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 1 << 3, 1 << 5
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
RECEIVE, ANSWER, NOTICE_BYTES, CONTINUE = 0xC0502100, 0xC0182101, 80, 1

LIBC = ctypes.CDLL(None, use_errno=True)


def prctl(option, value):
    LIBC.prctl(option, *(ctypes.c_ulong(number) for number in (value, 0, 0, 0)))


def catch_syncs():
    """Returns the descriptor at which the syncs of this process and its children now wait."""
    seccomp, fsync, fdatasync = SYSTEM_CALLS[platform.machine()]
    steps = [(LOAD_WORD, 0, 0, 0), (JUMP_IF_EQUAL, 2, 0, fsync), (JUMP_IF_EQUAL, 1, 0, fdatasync),
             (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    listener = LIBC.syscall(seccomp, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE, program)
    if listener < 0:
        sys.exit(f"seccomp refused the filter: {os.strerror(ctypes.get_errno())}")
    return listener


def delay_syncs(listener, command, seconds):
    """Until the process behind the descriptor `command` has ended."""
    prctl(PR_SET_TIMERSLACK, 1)
    waiting = collections.deque()
    while True:
        patience = max(0, waiting[0][0] - time.monotonic()) if waiting else None
        ready = select.select([listener, command], [], [], patience)[0]
        if command in ready:
            return
        # A call is gone if a signal took its thread away first.
        with contextlib.suppress(FileNotFoundError):
            if ready:
                notice = bytearray(NOTICE_BYTES)
                fcntl.ioctl(listener, RECEIVE, notice)
                waiting.append((time.monotonic() + seconds, struct.unpack_from("Q", notice)[0]))
            while waiting and waiting[0][0] <= time.monotonic():
                fcntl.ioctl(listener, ANSWER,
                            struct.pack("QqiI", waiting.popleft()[1], 0, 0, CONTINUE))


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    seconds = float(sys.argv[1]) / 1000
    listener, command = catch_syncs(), os.pidfd_open(os.getpid())
    if os.fork() == 0:
        delay_syncs(listener, command, seconds)
    else:
        os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
