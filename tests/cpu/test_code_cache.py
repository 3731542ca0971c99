"""The disk cache gives back what was stored, and never anything else."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from anylane.runtime.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    return tmp_path / "code"


def test_an_entry_is_made_once_for_each_key():
    assert [cached(key, lambda made=made: made) for key, made in [("a", b"1"), ("a", b"2"), ("b", b"3")]] == [
        b"1",
        b"1",
        b"3",
    ]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(folder, damage):
    cached("key", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("key", lambda: b"second") == b"second"
    assert cached("key", lambda: b"third") == b"second"


def test_writers_at_the_same_time_leave_one_whole_entry(folder):
    versions = [bytes([number]) * 100_000 for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda version: cached("key", lambda: version), versions)) <= set(versions)
    assert len(list(folder.iterdir())) == 1
    assert cached("key", bytes) in versions


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.write_text("a file is in the way")
    assert cached("key", lambda: b"code") == b"code"
