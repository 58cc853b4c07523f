"""Real browsers, and the console in one."""

from .console import Console
from .driver import Browser, Tab, chromium_flags, installed

__all__ = ["Browser", "Console", "Tab", "chromium_flags", "installed"]
