"""How code that came from recursive functions tells its host that they went too deep."""

from anylane.ir.interface import Kind, Resource, Slot

MAX_DEPTH = 64
"""How many calls among functions that call one another may be open at once."""

OVERFLOW_FLAG = Resource("anylane.overflow", Kind.BUFFER, Slot("", 0), writable=True, optional=True, size=4)
"""One word, which the host clears and a thread sets."""
