import resource
import stat

import numpy as np
import pytest

from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.records import Array, Record


class Entry(Record):
    values: Array


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:2000] + b"\xff" + b[2001:]],
    ids=["emptied", "halved", "flipped"],
)
def test_a_damaged_entry_is_computed_again(cache, damage):
    cache.put("s", "k", Entry(values=np.zeros(1000)))
    assert cache.get("s", "k", Entry).values.shape == (1000,)
    cache.path("s", "k").write_bytes(damage(cache.path("s", "k").read_bytes()))
    assert cache.get_or_compute("s", "k", Entry, lambda: Entry(values=np.ones(1))).values == [1]


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    def write_until_the_disk_is_full():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"half")
            raise OSError("No space left on device")

    (tmp_path / "file").write_bytes(b"whole")
    with pytest.raises(OSError, match="No space"):
        write_until_the_disk_is_full()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_a_write_that_finds_no_room_names_its_file(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*boaw-entries/s/k\.npz"):
            cache.put("s", "k", Entry(values=np.zeros(2**20)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_clearing_spares_the_users_own_files(cache):
    cache.put("s", "k", Entry(values=np.zeros(1)))
    (cache.root / "thesis.tex").write_text("mine")
    cache.clear()
    assert cache.usage() == {}
    assert (cache.root / "thesis.tex").read_text() == "mine"


@pytest.mark.parametrize(("folder", "entries"), [(0o755, 0o700), (0o1777, 0o700), (0o2775, 0o2770)])
def test_entries_are_closed_to_all_but_a_group_that_shares_the_folder(
    cache, monkeypatch, folder, entries
):
    monkeypatch.setenv("BOAW_CACHE_DIR", str(cache.root))
    cache.put("s", "earlier", Entry(values=np.zeros(1)))
    cache.root.chmod(folder)
    with using_cache():
        cache.clear()
        cache.put("s", "k", Entry(values=np.zeros(1)))
    assert stat.S_IMODE(cache.entries.stat().st_mode) == entries
