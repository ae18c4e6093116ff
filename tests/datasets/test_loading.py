import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases, source_files
from pytest_verdict.datasets.yaml import parse_yaml


def ids(source, **options):
    return [case.id for case in load_cases(source, **options)]


def test_an_id_comes_from_the_input_and_reference_in_any_format():
    # Stored runs are keyed by this value.
    expected = ["cb001d01ce"]
    assert ids([{"input": "no", "gold": "1.10", "answer": "anything"}]) == expected
    assert ids([Case(input="no", expected_output="1.10")]) == expected
    assert ids("question,gold\nno,1.10", format="csv") == expected
    assert ids("input: no\ngold: 1.10", format="yaml") == expected
    assert ids([{"input": "no", "gold": "1.1"}]) != expected


def test_the_order_of_keys_in_an_input_does_not_change_its_id():
    assert ids([{"input": {"a": 1, "b": 2}}]) == ids([{"input": {"b": 2, "a": 1}}])


def test_repeats_are_numbered_around_ids_that_are_taken():
    [name] = ids([{"input": "a"}])
    rows = [{"input": "a"}, {"input": "a"}, {"input": "b", "id": f"{name}-2"}]
    assert ids(rows) == [name, f"{name}-3", f"{name}-2"]


@pytest.mark.slow
@given(st.lists(st.sampled_from("abc"), min_size=1), st.integers(0, 10))
def test_inserting_a_row_renames_nothing(questions, position):
    rows = [{"input": question} for question in questions]
    grown = load_cases([*rows[:position], {"input": "new"}, *rows[position:]])
    assert [case.id for case in grown if case.input != "new"] == ids(rows)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "sets [v2]"
    (folder / "more").mkdir(parents=True)
    for name in ("b.csv", "a.csv", "more/c.csv", "d[1].csv", "~$a.csv"):
        (folder / name).write_text(f"id,input\n{name},q\n", encoding="utf-8")
    return folder


def test_paths_and_patterns_start_from_the_base(folder, monkeypatch):
    assert ids("**/*.csv", base=folder) == ["a.csv", "b.csv", "d[1].csv", "more/c.csv"]
    assert ids([folder / "b.csv", "?.csv", "d[1].csv"], base=folder) == [
        "b.csv",
        "a.csv",
        "d[1].csv",
    ]
    monkeypatch.chdir(folder / "more")
    assert load_cases("../a.csv")[0].origin.path == str(folder / "a.csv")


def test_source_files_names_only_local_files(folder):
    source = ["?.csv", "a.csv", "gone.csv", "http://127.0.0.1/a.csv", {"input": "a"}, "input\na"]
    assert source_files(source, folder) == [folder / n for n in ("a.csv", "b.csv", "gone.csv")]
    rows = iter([{"input": "a"}])
    assert source_files(rows, folder) == []
    assert len(load_cases(rows)) == 1


def test_an_id_is_unique_over_all_files(folder):
    with pytest.raises(InputError, match=r"The id 'a.csv' is already used at .*a.csv:2"):
        load_cases(["a.csv", {"id": "a.csv", "input": "q"}], base=folder)


def test_format_overrides_the_extension(load):
    assert load("set.txt", "input\na\n", format="CSV")[0].input == "a"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("aa.csv", {}, "aa.csv: There is no such file. Did you mean 'a.csv'?"),
        ("*.jsonl", {}, "No file matches this pattern."),
        ("more", {}, "This is a folder."),
        ("a.csv", {"format": "cvs"}, "There is no format called 'cvs'."),
        ("input\na", {}, "their format must be named"),
        ("ftp://127.0.0.1/a.csv", {}, "is not a valid http or https address"),
        ([], {}, "The list of cases is empty."),
        (None, {}, "cannot be read from a value of type NoneType"),
    ],
)
def test_a_bad_source_is_refused(folder, source, options, message):
    with pytest.raises(InputError) as caught:
        load_cases(source, base=folder, **options)
    assert message in str(caught.value)


def test_an_unknown_extension_is_refused(refusal):
    assert "Save the file as one of csv, json" in refusal("set.arrow", "x")


def test_inline_rows_stand_where_they_were_written():
    here = Origin("suite.yaml", 1)
    rows = parse_yaml("cases:\n- input: a\n- input: b\n", here.path)["cases"]
    own = Case(input="d", origin=Origin("other.csv", 9))
    cases = load_cases([*rows, {"input": "c", "gold": float("nan")}, own], origin=here)
    assert [str(case.origin) for case in cases] == [
        "suite.yaml:2",
        "suite.yaml:3",
        "suite.yaml:1",
        "other.csv:9",
    ]
    assert cases[2].expected_output is None


def test_inline_rows_with_no_line_are_named_by_position():
    with pytest.raises(InputError, match=r"^t.py:4 \(case 2\): .* used at t.py:4 \(case 1\)"):
        load_cases([{"id": 1}, Case(id="1")], origin=Origin("t.py", 4))


@pytest.mark.slow
def test_a_csv_file_imports_no_reader_that_it_does_not_need():
    script = (
        "import sys; from pytest_verdict.datasets import load_cases;"
        "load_cases('input\\na', format='csv');"
        "print({'httpx2', 'yaml', 'python_calamine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


@given(
    st.sampled_from(["csv", "tsv", "json", "jsonl", "yaml"]),
    st.lists(
        st.sampled_from(
            [*"\"',;:\t\n\r []{}-&*!\\1a\0", "input", '"input":', "cases", "tags", "grader", "null"]
        )
    ),
)
def test_any_text_gives_cases_or_a_message(format, pieces):
    try:
        names = ids("".join(pieces) + "\n", format=format)
    except InputError as error:
        names = [error.where]
    assert names
    assert all(names)
