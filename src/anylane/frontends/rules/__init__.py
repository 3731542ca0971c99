"""Priority rule lists: SimulationCraft text and wowlab JSON.

Both readers give a `model.RuleSet`, which `validate` checks. `scan` turns one into IR, in four forms: `record` decides
for one state, `batch` for many, `inline` inside another kernel, and `trace` notes why.
"""

from __future__ import annotations

from collections.abc import Mapping

from anylane.errors import OwnFaults
from anylane.frontends.rules import simc, wowlab
from anylane.frontends.rules.document import Document
from anylane.frontends.rules.model import RuleSet
from anylane.ir import Type


@OwnFaults()
def read(document: Document, types: Mapping[str, Type]) -> RuleSet:
    """`types` declares fields of a wowlab list that are not doubles."""
    is_json = document.text.lstrip().startswith(("{", "["))
    return wowlab.read(document, types) if is_json else simc.read(document)
