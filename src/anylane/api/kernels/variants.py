"""The code of a kernel for one form of its arguments. Its source is compiled only if the disk cache lacks that."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from anylane.api.binding.binder import Bound
from anylane.api.collector import compiling
from anylane.api.kernels.messages import KernelMessages
from anylane.api.launcher import Compiled, Options, Variant, variant_of
from anylane.frontends.python.code import BLOCK, Code as KernelCode, CompiledKernel
from anylane.frontends.python.origins import Origin
from anylane.frontends.python.widths.sizing import Classes, Classifier
from anylane.ir.sizes import ROW
from anylane.language.functions import Definition
from anylane.runtime.cache import cached, digest
from anylane.runtime.code import Code

T = TypeVar("T")


class _Stored(NamedTuple):
    key: str
    messages: tuple[str, ...] | None
    """Their fixed text, or None if the code has none."""
    pickled: bytes | None
    """Loading a large module takes a while, and is seldom needed."""


class Variants:
    def __init__(
        self, compile: Callable[[], CompiledKernel], origin: Origin | None, options: Options, label: str
    ) -> None:
        self._compile, self._options, self._guard = compile, options, partial(compiling, label)
        self._key = origin and digest(origin.description, options.group_size, options.fast_math)
        if origin and not self._recall("closed", lambda: origin.watch.covers(self._kernel.watch)):
            self._key = None
        self._watch = origin.watch if origin and self._key and not self._is_compiled else self._kernel.watch
        self._steps = self._recall("steps", lambda: self._kernel.host_steps)
        self._classifier, self._variant = cache(self._find_classifier), cache(self._find_variant)
        self._variants: dict[Hashable, Variant] = {}

    @property
    def compiled(self) -> Compiled:
        return Compiled(self._choose, self._watch.changed)

    def _choose(self, bound: Bound, numbers: bytes, longest: int) -> Variant:
        words, in_doubles = self._steps.run(numbers) if self._steps else (b"", False)
        block = numbers if in_doubles else numbers + words
        bound[BLOCK] = (block + bytes(-len(block) % ROW),)
        classifier = self._classifier(in_doubles)
        return self._variant(in_doubles, classifier and classifier.classes_of(numbers, longest))

    @cached_property
    def _kernel(self) -> CompiledKernel:
        return self._compile()

    @property
    def _is_compiled(self) -> bool:
        return "_kernel" in vars(self)

    def _recall(self, what: object, make: Callable[[], T]) -> T:
        return cached(digest(self._key, what), make) if self._key else make()

    def _find_classifier(self, in_doubles: bool) -> Classifier | None:
        return self._recall(("classifier", in_doubles), lambda: self._kernel.classifier(in_doubles))

    def _find_variant(self, in_doubles: bool, classes: Classes | None) -> Variant:
        def made() -> KernelCode:
            return self._kernel.code(in_doubles, classes)

        key, texts, pickled = self._recall(("code", in_doubles, classes), lambda: _stored(made(), bool(self._key)))
        if (key, texts) not in self._variants:
            # By the time that it is needed, the source may mean something else.
            code: Any = made() if pickled is None or self._is_compiled else None
            load = cache(lambda: code or pickle.loads(pickled or b""))
            messages = None if texts is None else lambda: KernelMessages(load())
            variant = variant_of(Code(key, lambda: load().module, self._guard), self._options, True, messages)
            self._variants[key, texts] = variant
        return self._variants[key, texts]


def _stored(code: KernelCode, is_for_disk: bool) -> _Stored:
    logs = [log for log in (code.printed, code.failed) if log]
    fields = [field.value for log in logs for text, *_ in log.messages for field in text.fields]
    data, pickled = io.BytesIO(), None
    if is_for_disk:
        # A message may show a value whose class is local.
        with suppress(pickle.PicklingError, AttributeError, TypeError, RecursionError):
            _Pickler(data).dump(code)
            pickled = data.getvalue()
    return _Stored(Code.of(code.module).key, tuple(x for x in fields if isinstance(x, str)) if logs else None, pickled)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """A message needs only a function's text, to point into."""
        if isinstance(value, Definition):
            return SimpleNamespace, (), {"file": value.file, "lines": value.lines}
        return NotImplemented
