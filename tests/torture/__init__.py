"""Real members and proxies under random faults, with every answer judged. See README.md."""
