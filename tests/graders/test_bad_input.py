"""Outputs and specs that would run code, hang or reach out. benchmarks/ has their timings."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_verdict.core.errors import InputError
from pytest_verdict.graders import grade, isolated

ABSURD = [
    "9^9^9^9",
    "9**9**9**9",
    r"9^{9^{9^{9}}}",
    "1.5^9^9^9",
    "e^e^e^e^e",
    "pi^(10^11)",
    "(10^9)!",
    "((9!)!)!",
    "1e999999999",
    "combinations(10^9, 10^8)",
    "sin(10^4000)",
    "round(1, 10^9)",
    "*".join(["999!"] * 300),
    "(" * 900 + "2" + ")" * 900,
    "(" * 50_000 + "2" + ")" * 50_000,
    "-" * 1500 + "2",
    r"\sqrt{" * 200 + "2" + "}" * 200,
    "9" * 100_000,
]


def short(text):
    return text[:20]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numeric", "symbolic"])
@pytest.mark.parametrize("text", ABSURD, ids=short)
def test_an_absurd_answer_does_not_pass_and_an_absurd_target_is_an_error(kind, text):
    with ThreadPoolExecutor() as threads:
        for reply in (text, f"The answer is {text}.", rf"\boxed{{{text}}}"):
            assert not threads.submit(grade, kind, reply, gold="9").result()
    assert not grade(kind, text, gold="9", extract=False)
    with pytest.raises(InputError, match="cannot be used"):
        grade({"kind": kind, "target": text}, "9")


def test_a_huge_expansion_is_never_attempted():
    assert grade("symbolic", "(1+x)^{200} (1-x)^{200}", gold="(1-x^2)^{200}")
    assert not grade("symbolic", "(x+y+z+1)^{99999}", gold="x")


@pytest.mark.parametrize("kind", ["numeric", "symbolic"])
def test_code_is_not_run(kind, tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    assert not grade(kind, rf"\boxed{{{code}}}", gold="123456789")
    with pytest.raises(InputError):
        grade({"kind": kind, "target": code}, "1")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_runaway_regex_is_an_error_on_any_thread_and_harms_no_other():
    runaway = {"kind": "regex", "pattern": "^(a+)+$"}
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(grade, runaway, "a" * 60 + "!")
        assert threads.submit(grade, runaway, "aaa").result()
        with pytest.raises(InputError, match="did not finish") as raised:
            stuck.result()
    assert raised.value.reason == "grader_unexecutable"
    assert grade(runaway, "aaa")


@pytest.mark.slow
def test_a_slow_start_is_not_a_time_out(tmp_path, monkeypatch):
    (tmp_path / "regress.py").write_text(
        "import sys, time\n"
        "time.sleep(1)\n"
        f"sys.path.remove({str(tmp_path)!r})\n"
        "del sys.modules['regress']\n"
        "import regress\n",
        encoding="utf-8",
    )
    isolated._close_all()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(isolated, "SECONDS", 0.5)
    assert grade("regex", "abc", gold="b")


@pytest.mark.slow
def test_a_schema_that_branches_without_end_is_an_error():
    twice = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = {"$ref": "#/$defs/d0", "$defs": {**twice, "d60": {"type": "string"}}}
    with pytest.raises(InputError, match="did not finish"):
        grade({"kind": "json_match", "schema": schema}, "1")


def test_a_ref_fetches_nothing(tmp_path, wire):
    (tmp_path / "any.json").write_text("{}", encoding="utf-8")
    for address in (f"{wire.url}/any.json", (tmp_path / "any.json").as_uri()):
        for schema in ({"$ref": address}, {"$schema": address}):
            with pytest.raises(InputError, match="cannot be used"):
                grade({"kind": "json_match", "schema": schema}, "{}")
    assert wire.stats.connections == 0


def test_deep_json():
    deep = "[" * 100_000 + "]" * 100_000
    assert "nested more than 100" in grade("json_match", deep, gold="[]").detail
    with pytest.raises(InputError, match="nested more than 100"):
        grade("json_match", "[]", gold=deep)
    with pytest.raises(InputError, match="nested more than 100"):
        grade("json_match", json.loads("[" * 150 + "]" * 150), gold="[]", extract=False)


def test_an_output_past_the_limit_is_an_error():
    assert grade("numeric", "Thinking. " * 99_000 + "The answer is 1.", gold=1)
    with pytest.raises(InputError, match="up to 1,000,000"):
        grade("numeric", "1" * 1_000_001, gold=1)


@pytest.mark.slow
def test_a_plain_number_imports_no_heavy_library():
    script = (
        "import sys\n"
        "from pytest_verdict.graders import grade\n"
        "assert grade('numeric', 'So it is $1,250.50, or 2501/2.', gold='combinations(2501,1)/2')\n"
        "assert grade('numeric', r'\\boxed{2.5 \\times 10^{-7}}', gold=2.5e-7)\n"
        "print(sorted({'sympy', 'mpmath', 'pytest', 'httpx2', 'regress'} & set(sys.modules)))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (ran.stdout, ran.stderr) == ("[]\n", "")
