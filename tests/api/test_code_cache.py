"""The disk cache gives back what was stored and never anything else, within its limit, before any pass has run."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import air, load_fixture

import anylane as al
from anylane.api.readers import StoredSource
from anylane.runtime import cache
from anylane.runtime.cache import cached

LARGE = 100_000
"""Bytes that get a file of their own."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    return tmp_path / "compiled"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_an_entry_is_made_once_for_each_key():
    assert [cached(key, lambda made=made: made) for key, made in [("a", 1), ("a", 2), ("b", 3)]] == [1, 1, 3]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[::-1]])
def test_damage_costs_only_a_compile(folder, damage):
    cached("key", lambda: b"1" * LARGE)
    cache._store().close()
    cache._open.cache_clear()
    for path in files_in(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert cached("key", lambda: b"second") == b"second"
    assert cached("key", lambda: b"third") == b"second"


def test_writers_at_the_same_time_leave_one_whole_entry():
    versions = [bytes([number]) * LARGE for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda version: cached("key", lambda: version), versions)) <= set(versions)
    assert cached("key", bytes) in versions


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.write_text("a file is in the way")
    assert cached("key", lambda: b"code") == b"code"


def test_the_least_recently_used_make_room(folder, monkeypatch):
    monkeypatch.setenv("ANYLANE_CACHE_MIB", "2")
    favourite = cached("favourite", lambda: os.urandom(LARGE))
    for number in range(60):
        cached(str(number), lambda: os.urandom(LARGE))
        assert cached("favourite", bytes) == favourite
    assert sum(path.stat().st_size for path in folder.rglob("*.val")) <= 2 << 20
    assert cached("0", bytes) == b""


@pytest.mark.parametrize("name", ["scale", "halve"])
def test_a_shader_that_was_compiled_before_is_not_built_again(place, name, monkeypatch):
    def launch():
        result = np.zeros((1, 1, 4), np.float32)
        args = {"b0": 3, "t0": [1, 2, 3, 4], "result": result}
        if name == "halve":
            args = {"source": np.float32([[[3, 6, 9, 12]]]), "target": result, "smooth": al.Sampler(), "Which": 0}
        load_fixture(f"api/{name}").launch(args, threads=4, device=place)
        return result.ravel().tolist()

    launch()
    monkeypatch.setattr(StoredSource, "build", None)
    assert launch() == [3, 6, 9, 12]


def test_equal_constants_give_one_program_and_others_their_own_code():
    constant = (
        '@count = internal addrspace(2) externally_initialized constant float undef, section "air.fc_initializer"'
    )
    constant += (
        '\n!air.function_constants = !{!90}\n!90 = !{ptr addrspace(2) @count, !"float", !"count", i32 0, i1 true}'
    )
    body = "%n = load float, ptr addrspace(2) @count\nstore float %n, ptr addrspace(1) %out"
    program, out = air.kernel([air.buffer("out", 0)], body, globals=constant), np.ones(1, np.float32)
    assert program.specialize({0: 7}) is program.specialize({"count": np.float64(7)})
    for value in (0.0, -0.0, 7):
        program.specialize({0: value}).launch([out], threads=1)
        assert out.tobytes() == np.float32(value).tobytes()
