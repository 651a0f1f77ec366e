"""Exits while daemon threads allocate without the GIL, so that their states are freed under them."""
import ctypes
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


def descend(depth):
    return descend(depth - 1) if depth else library.allocate_for_ever()


for _ in range(2):
    threading.Thread(target=descend, args=(500,), daemon=True).start()
library.wait_for_allocations()
