import pytest

from boaw_mlops import InputError, load_settings
from boaw_mlops.config.settings import parse_change


@pytest.mark.parametrize(
    ("preset", "stream"),
    [
        ("default", "pretrained"),
        ("classic", "functionals"),
        ("quick", "boaw"),
        ("paper", "compare"),
        ("xvector", "xvector"),
        ("pretrained", "pretrained"),
    ],
)
def test_every_preset_loads(preset, stream):
    assert stream in load_settings(preset).streams


def test_the_paper_preset_is_the_papers_grid():
    boaw = load_settings("paper").streams["boaw"]
    assert list(boaw.N) == [2**power for power in range(5, 15)]
    assert list(boaw.C) == pytest.approx([10.0**power for power in range(-5, 2)])


def test_changes_beat_the_file_which_beats_the_preset(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text("seed = 3\r\n[streams.boaw]\r\nN = 16\r\nmembers = 2\r\n", encoding="utf-8-sig")
    settings = load_settings("quick", file, {"streams.boaw.members": 5})
    boaw = settings.streams["boaw"]
    assert (settings.seed, boaw.N, boaw.members, boaw.C) == (3, (16,), 5, (1e-3, 1e-2))


def test_a_stream_can_be_dropped_or_change_its_front_end():
    changes = {"streams.boaw": False, "streams.compare.frontend.kind": "functionals"}
    streams = load_settings("paper", changes=changes).streams
    assert {name: s.frontend.kind for name, s in streams.items()} == {"compare": "functionals"}


def test_only_the_streams_that_are_named_are_dropped():
    own = {"encoder": "fisher", "frontend": {"kind": "mfcc"}}
    changes = {"streams.boaw": False, "streams.functionals": False, "streams.own": own}
    assert list(load_settings(changes=changes).streams) == ["pretrained", "bags", "own"]


def test_the_order_of_changes_does_not_matter():
    changes = {"streams.boaw.N": 4, "streams.boaw.encoder": "fisher"}
    assert load_settings(changes=changes).streams["boaw"].N == (4,)


def test_words_in_a_list_need_no_quotes():
    assert parse_change("k = [sqrt, log]") == ("k", ["sqrt", "log"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"streams.boaw.n": 5}, "streams.boaw.n = 5: no such setting"),
        ({"streams.boaw.C": [0]}, r"streams.boaw.C = \[0\]: .*greater than 0"),
        ({"encoder": "fisher"}, "encoder = 'fisher': no such setting"),
        ({"task": "ranking"}, "task = 'ranking'.*regression"),
        ({"streams.boaw": False, "streams.functionals": False}, "streams: .*at least 1"),
        ({"streams.bow.N": 8}, "streams.bow: .*encoder"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        load_settings("classic", changes=changes)


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(InputError, match="classic, default"):
        load_settings("../fast")
