import datetime
import io
import zipfile

import openpyxl
import pytest

from pytest_verdict.core import limits

TABLE = [["question", "answer"], ["a", "b"]]


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def repacked(content, edits):
    """The workbook with its XML edited, for what openpyxl cannot write."""
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        parts = {name: old.read(name) for name in old.namelist()}
        for name, edit in edits.items():
            parts[name] = edit(parts.get(name, b""))
        for name, data in parts.items():
            new.writestr(name, data)
    return packed.getvalue()


def with_row(cells, shared=""):
    strings = f"<sst><si><t>{shared}</t></si></sst>".encode()
    row = f'<row r="2">{cells}</row></sheetData>'.encode()
    edits = {
        "xl/worksheets/sheet1.xml": lambda xml: xml.replace(b"</sheetData>", row),
        "xl/sharedStrings.xml": lambda _: strings,
    }

    def numbers_only(book):
        book["Set"].append([1])

    header = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in TABLE[0])
    content = repacked(workbook(numbers_only, Set=[]), edits)
    first = b'<c r="A1" t="n"><v>1</v></c>'
    return repacked(
        content, {"xl/worksheets/sheet1.xml": lambda xml: xml.replace(first, header.encode())}
    )


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (5, "5"),
        (0.1 + 0.2, "0.3"),
        (1234567890123, "1234567890123"),
        ("007", "007"),
        (True, "TRUE"),
        (datetime.date(2026, 3, 1), "2026-03-01"),
        (datetime.datetime(2026, 3, 1, 9, 30), "2026-03-01 09:30:00"),
        (datetime.time(1, 30), "01:30:00"),
        ("#N/A", "#N/A"),
        ("два\nряда", "два\nряда"),
        (None, None),
    ],
)
def test_a_cell_is_text_wherever_the_table_stands(load, value, text):
    rows = [[], [None, "Title"], [], [None, "question", "answer"], [], [None, "a", value]]
    [case] = load("set.xlsx", workbook(Set=rows))
    assert (case.input, case.actual_output, case.origin.line) == ("a", text, 6)


def test_a_cell_merged_downwards_belongs_to_each_row(load):
    rows = [*TABLE, [None, "c"], [None, "d"]]
    cases = load("set.xlsx", workbook(lambda book: book["Set"].merge_cells("A2:A3"), Set=rows))
    assert [case.input for case in cases] == ["a", "a", None]


def test_the_sheet_with_cases_is_found_among_others(load):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    old = [TABLE[0], ["old", "b"]]
    content = workbook(hide, Empty=[], Notes=[["Name", "Support set"]], Old=old, Set=TABLE)
    assert [case.input for case in load("set.xlsx", content)] == ["a"]
    assert [case.input for case in load("set.xlsx", content, sheet="old")] == ["old"]


def test_several_sheets_of_cases_need_a_choice(refusal):
    content = workbook(One=TABLE, Two=TABLE)
    assert refusal("set.xlsx", content) == (
        "set.xlsx: Several sheets hold cases: One, Two. Choose one with `sheet: One`."
    )
    assert "The sheets are: One, Two." in refusal("set.xlsx", content, sheet="Three")


def test_a_formula_gives_its_saved_value(load):
    cells = '<c r="A2"><f>1+1</f><v>2</v></c><c r="B2" t="str"><f>""</f><v></v></c>'
    [case] = load("set.xlsx", with_row(cells))
    assert (case.input, case.actual_output) == ("2", None)


def test_a_formula_with_no_saved_value_is_refused(refusal):
    message = refusal("set.xlsx", workbook(Set=[*TABLE, ["c", "=1+1"]]))
    assert message.startswith("set.xlsx:3: A formula in this row has never been calculated")


def test_a_value_in_a_far_corner_is_refused_but_formatting_there_is_not(load, refusal):
    def colour(book):
        book["Set"]["XFD1048576"].font = openpyxl.styles.Font(bold=True)

    def stray(book):
        book["Set"]["XFD1048576"] = "x"

    assert len(load("set.xlsx", workbook(colour, Set=TABLE))) == 1
    assert "With the cell XFD1048576" in refusal("set.xlsx", workbook(stray, Set=TABLE))


def test_size_counts_after_unpacking(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    content = repacked(workbook(Set=TABLE), {"xl/styles.xml": lambda xml: xml + b" " * 200_000})
    assert len(content) < 10_000
    assert "Unpacked, the file is larger than the limit" in refusal("set.xlsx", content)


def test_shared_text_counts_for_each_cell_that_shows_it(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    content = with_row('<c t="s"><v>0</v></c>' * 20, shared="x" * 10_000)
    assert "The text of sheet 'Set' is larger than the limit" in refusal("set.xlsx", content)


@pytest.mark.parametrize(
    "cell",
    [
        '<c t="s"><v>0</v></c>',
        '<c t="str"><f>A1</f><v>{}</v></c>',
        '<c t="inlineStr"><is><t>{}</t></is></c>',
    ],
)
def test_a_long_cell_is_refused_before_the_reader_holds_it(load, refusal, monkeypatch, cell):
    text = "x" * 50_000
    content = with_row(cell.format(text) * 2, shared=text if "{}" not in cell else "")
    monkeypatch.setattr(limits, "MAX_CELL_CHARS", len(text))
    assert load("set.xlsx", content)[0].actual_output == text
    monkeypatch.setattr(limits, "MAX_CELL_CHARS", len(text) - 1)
    # No sheet may be read.
    monkeypatch.delattr("python_calamine.CalamineWorkbook.get_sheet_by_name")
    assert "longer than the limit" in refusal("set.xlsx", content)


def test_a_workbook_with_no_cases_is_refused(refusal):
    assert "has no cases" in refusal("set.xlsx", workbook(Set=[]))
    assert "has no cases" in refusal("set.xlsx", workbook(Set=TABLE[:1]))
    assert "Found: Frage, Text." in refusal("set.xlsx", workbook(Set=[["Frage", "Text"], [1, 2]]))


def test_a_damaged_workbook_is_refused(refusal):
    whole = workbook(Set=TABLE)
    cut_xml = repacked(whole, {"xl/worksheets/sheet1.xml": lambda xml: xml[:-80]})
    for content in (b"", b"input\na", whole[:-200], cut_xml, with_row('<c t="s"><v>9</v></c>')):
        assert refusal("set.xlsx", content).startswith("set.xlsx: This is not an xlsx workbook")
