from pathlib import Path

from release.surface import surface

RELEASED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


def test_nothing_released_has_gone():
    assert sorted(RELEASED - set(surface())) == []


def test_nothing_became_public_by_accident():
    assert sorted(set(surface()) - RELEASED) == []
