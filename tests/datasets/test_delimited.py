import pytest

CLEAN = 'id,question,answer\n007,"Why, exactly?","Two\nlines, ""quoted"""\nb,Привет 你好,N/A\n'
EXPECTED = [("007", "Why, exactly?", 'Two\nlines, "quoted"'), ("b", "Привет 你好", "N/A")]


def separated(mark):
    return mark.join(CLEAN.replace(", ", "\0").split(",")).replace("\0", ", ")


def essentials(cases):
    return [(case.id, case.input, case.actual_output) for case in cases]


SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no last line break": CLEAN.rstrip(),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "spaces after commas": separated(", "),
    "excel hint": "sep=^\r\n" + separated("^").replace("\n", "\r\n"),
    "title": "Support set, March; final\n\n" + separated(";"),
    "title that is a known word": "Reference,,\nName,Support set,\n" + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\nb,", "\n , ,\n\nb,") + ",,\n",
    "header spelling": CLEAN.replace("id,question,answer", "Case-ID ,User Input,actualOutput"),
    "trailing separators": CLEAN.replace("answer\n", "answer,,\n").replace("N/A", "N/A,,,"),
    "pandas index": "," + CLEAN.replace("\n007", "\n0,007").replace("\nb", "\n1,b"),
    "index saved twice": "Unnamed: 0," + CLEAN.replace("\n007", "\n0,007").replace("\nb", "\n1,b"),
    "joined exports": CLEAN.replace("\nb,", "\nid,question,answer\nb,"),
    "totals": CLEAN + "Total,,12.5\n",
}


@pytest.mark.parametrize("name", ["set.csv", "set.TSV"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_loads_however_it_was_saved(load, name, form):
    cases = load(name, SAVED_AS[form])
    assert essentials(cases) == EXPECTED
    assert [case.metadata for case in cases] == [{}, {}]


def test_a_row_knows_the_line_it_starts_on_and_the_columns(load, tmp_path):
    first, second = load("set.csv", "sep=,\nTitle\n\n" + CLEAN)
    assert (first.origin.line, second.origin.line) == (5, 7)
    assert first.origin.path == str(tmp_path / "set.csv")
    assert first.origin.columns == ("id", "question", "answer")


def test_only_an_empty_cell_is_missing(load):
    cases = load("set.csv", "input,expected,contexts\na,,\nb,NaN,[]\nc,null,None\n")
    assert [(case.expected_output, case.retrieval_context) for case in cases] == [
        (None, None),
        ("NaN", []),
        ("null", ["None"]),
    ]


def test_a_cell_may_be_longer_than_the_csv_module_allows_by_default(load):
    [case] = load("set.csv", f"input,answer\nq,{'x' * 500_000}\n")
    assert len(case.actual_output) == 500_000


def test_optional_cells_may_be_left_off_the_end(load):
    cases = load("set.csv", "input,answer,tags\na,b\nc,d,e\n")
    assert [case.tags for case in cases] == [[], ["e"]]


def test_a_case_may_be_called_total(load):
    assert [case.id for case in load("set.csv", 'id,input,gold\ntotal,"1, 2",3\n')] == ["total"]


def test_values_under_no_heading_are_kept(load):
    [case] = load("set.csv", "input,,answer\na,check this,b\n")
    assert case.metadata == {"column 2": "check this"}


def test_quotes_in_unquoted_tsv_are_text(load):
    cases = load("set.tsv", 'input\tanswer\n"Hi," he said\t"open\nnext\t5"\n')
    assert [(case.input, case.actual_output) for case in cases] == [
        ('"Hi," he said', '"open'),
        ("next", '5"'),
    ]


def test_a_chat_in_a_cell_is_a_chat_but_other_json_is_the_question(load):
    chat, other, odd = load(
        "set.tsv",
        "input\tanswer\n[{'role': 'user', 'content': 'Hi'}]\ta\n"
        '{"fix": 1}\tb\n{"a": 1, "a": 2}\tc\n',
    )
    assert chat.question == "user: Hi"
    assert (other.input, odd.input) == ('{"fix": 1}', '{"a": 1, "a": 2}')


def test_another_encoding_is_read_when_named(load, refusal):
    content = "input\ncafé\n".encode("cp1252")
    assert refusal("set.csv", content).startswith("set.csv:2: The file is not UTF-8 text. Save it")
    assert load("set.csv", content, encoding="cp1252")[0].input == "café"
    assert load("set.tsv", "input\né\n".encode("utf-16"), encoding="utf-16")[0].input == "é"
    assert "no text encoding called 'ansii'" in refusal("set.csv", content, encoding="ansii")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "set.csv: The file has no cases."),
        ("input,answer\n,\n", "set.csv: The file has no cases."),
        ('input,answer\na,b\nc,"open\nd,e\n', "set.csv:3: A quote that opens a cell"),
        ('input,answer\nc,"open\nd,"e"\n', "set.csv:2: A quote that opens a cell"),
        ("input,answer\nWhy, then?,b\n", "set.csv:2: This row has 3 cells, but the header has 2."),
        ("input,answer\na,two\nlines\n", "set.csv:3: This row has 1 cell, but the header has 2."),
        ("input,note,note\na,b,c\n", "set.csv:1: Columns 2 and 3 are both called 'note'."),
        ("Input,input\na,b\n", "set.csv:1: Both 'Input' and 'input' could be the input."),
        ("Title\nquery,prompt\na,b\n", "set.csv:2: Both 'query' and 'prompt' could be the input."),
        ('"Frage";"Text"\na;b\n', "set.csv:1: No column has a known name. Found: Frage, Text."),
        ("Frage,Art\na,b\nc,reference\nd,e\n", "set.csv:1: No column has a known name."),
        ("input,critical\na,maybe\n", "set.csv:2: In 'critical': 'maybe' cannot be read as yes"),
        ("id,input\na,x\nb,y\na ,z\n", "set.csv:4: The id 'a' is already used at set.csv:2."),
        ("input,answer\na,1\nTotal,1\n", "set.csv:3: This row looks like the totals"),
        ("```csv\ninput\na\n```\n", "set.csv:1: The file starts with a Markdown code fence."),
        ("input\na\n".encode("utf-16-le"), "set.csv: The file is not UTF-8 text."),
    ],
)
def test_a_bad_table_is_refused_with_its_line(refusal, content, message):
    assert refusal("set.csv", content).startswith(message)
