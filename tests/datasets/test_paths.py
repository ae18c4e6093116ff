import pytest

from pytest_verdict.datasets.values import leaves, pick

REPLY = {
    "choices": [{"message": {"content": "first"}}, {"message": {"content": "last"}}],
    "attributes": {"input.value": "dotted", "tags[]": "bracketed", "0": "keyed"},
}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("choices[0].message.content", "first"),
        ("choices.0.message.content", "first"),
        ("$.choices[-1].message.content", "last"),
        ("choices.-1.message.content", "last"),
        ("choices[*].message.content", ["first", "last"]),
        ('attributes["input.value"]', "dotted"),
        ("attributes['input.value']", "dotted"),
        ("attributes.tags[]", "bracketed"),
        ("attributes.0", "keyed"),
    ],
)
def test_every_spelling_finds_its_value(path, value):
    assert pick(REPLY, path) == value


@pytest.mark.parametrize("path", ["choice", "choices[2]", "choices.x", "attributes.0[0]", ""])
def test_a_place_that_is_not_there_is_a_lookup_error(path):
    with pytest.raises(LookupError):
        pick(REPLY, path)


def test_each_listed_path_leads_to_its_value():
    found = dict(leaves(REPLY))
    assert list(found)[:2] == ["choices[0].message.content", 'attributes["input.value"]']
    assert {path: pick(REPLY, path) for path in found} == found
