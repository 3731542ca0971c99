"""What one walk over the code learns for the next.

A walk is optimistic: it takes each variable to fit in values, and each loop to leave pointers and variables as it found
them. Where the code proves otherwise, the fact is recorded here and the walk is made again. Facts only grow, so this
ends, mostly after one or two walks. It is the idea of conditional constant propagation (Wegman and Zadeck 1991).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from anylane.bitcode.importer.argument_buffers import ArgumentBuffer
from anylane.bitcode.importer.references import ReferenceForm
from anylane.bitcode.importer.variables import Variable
from anylane.ir import Root


@dataclass
class Facts:
    stale: bool = False
    """Whether the current walk has relied on something that is not so."""
    is_hopeful: bool = True
    """Each walk may find just one more cell to vary, as in a shift register. In the end, all numbers are taken to."""
    variables: dict[Hashable, Variable] = field(default_factory=dict)
    variable_bytes: int = 0
    argument_buffers: dict[Root, ArgumentBuffer] = field(default_factory=dict)
    varying: defaultdict[Hashable, dict[Hashable, ReferenceForm | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """For each loop header, what its back edges change, with the form that holds it if it is a reference."""
    tags: dict[Hashable, int] = field(default_factory=lambda: {None: 0})
    irreducible: bool = False
    """Whether pruning a branch left a block that is first reached by a back edge."""
