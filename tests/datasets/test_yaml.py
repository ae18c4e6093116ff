import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.values import typed
from pytest_verdict.datasets.yaml import parse_yaml, read_yaml


@pytest.mark.parametrize("word", ["no", "on", "007", "1:30", "1.10", "2024-01-02", "=", "NULL"])
def test_a_scalar_stays_as_typed(word):
    assert parse_yaml(f"a: {word}", "f") == {"a": word}


def test_only_unquoted_nulls_are_none():
    data = parse_yaml("a:\nb: ~\nc: null\nd: 'null'\ne: ''\nf: !!str null", "f")
    assert list(data.values()) == [None, None, None, "null", "", "null"]


def test_typed_reads_only_unquoted_json_scalars():
    data = parse_yaml("[5, '5', -1.5e3, true, False, 'true', no, 007, 1e999, !!str 5]", "f")
    values = typed(data)
    assert values == [5, "5", -1500.0, True, False, "true", "no", "007", "1e999", "5"]
    assert [type(value) for value in values] == [int, str, float, bool, bool] + [str] * 5


WORDS = st.text(st.characters(min_codepoint=32, max_codepoint=126))
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=10,
)


@pytest.mark.slow
@given(DATA)
def test_json_read_as_yaml_is_the_same_data(data):
    assert json.dumps(typed(parse_yaml(json.dumps(data), "f"))) == json.dumps(data)


def test_mappings_know_their_lines(tmp_path):
    (tmp_path / "f.yaml").write_text("\ufeff# c\na: 1\nb:\n  - x: é\n    y: 2\n", encoding="utf-8")
    data = read_yaml(tmp_path / "f.yaml")
    assert (data.line, data.key_lines) == (2, {"a": 2, "b": 3})
    assert (data["b"][0].line, data["b"][0].key_lines) == (4, {"x": 4, "y": 5})


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    data = parse_yaml("- &a {x: a, y: a}\n- &b {y: b, z: b}\n- x: own\n  <<: [*a, *b]\n", "f")
    assert data[2] == {"x": "own", "y": "a", "z": "b"}
    assert data[2].key_lines == {"x": 3, "y": 1, "z": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: The key 'a' is given twice, here and on line 1."),
        ("a: 1\nb: c: d", "f:2: This is not valid YAML: mapping values are not allowed"),
        ("a: 1\nb: 'open\nc: 2", "f:3: .* quoted scalar from line 2"),
        ("a:\xa01\nb: 2", "f:2: .* no-break space"),
        ("a: 1\nb: \x1b", "f:2: YAML does not allow control characters."),
        ("a: *b", r"f:1: The alias \*b has no finished &b"),
        ("a: &a [*a]", r"f:1: The alias \*a has no finished &a"),
        ("a: {{name}}", "f:1: A key must be text."),
        ("<<: text", "f:1: Only mappings can be merged."),
        ("a: 1\n---\na: 2", "f:3: A second YAML document starts here."),
        ("a: !!python/name:os.getcwd", "f:1: The YAML tag .* is not supported."),
    ],
)
def test_bad_yaml_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=f"^{message}"):
        parse_yaml(text, "f")
