"""What large input costs, and how quickly input past a limit is refused. Needs Linux.

    python tests/benchmarks/limits.py [WORD ...]    # only the trials whose names hold a word

Each trial has a process of its own, capped in memory and CPU time. Its figures are CPU seconds and
the rise in peak memory, after a tiny input has warmed it up. The judge is the scripted server.
"""

import contextlib
import gzip
import io
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from pytest_verdict import VerdictError, grade, load_cases
from pytest_verdict.core import limits
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.datasets import web_pages
from pytest_verdict.graders.grader import MAX_OUTPUT
from pytest_verdict.records import encoding

MEMORY_CAP, CPU_CAP = 2 * 2**30, 60
# Ten times the input may cost this many times as much. Less than the floors is noise.
MOST_GROWTH, FLOOR_SECONDS, FLOOR_MB = 15, 0.05, 5
# A set with too many cases is read up to its limit, and YAML takes the longest.
MOST_REFUSAL_SECONDS = 15
MEGABYTE = "x" * 1_000_000


# Inputs. Each is a file's name and its text, as a whole or in pieces, or its bytes.


def prose(sentences, start=0):
    return " ".join(f"Order {n} ships in {n % 9} days." for n in range(start, start + sentences))


def rows(size, **fields):
    usual = {"answer": prose(3), "contexts": [prose(4), prose(4, 4)], "expected": "Order"}
    return [{"question": f"When does {n} ship?", **usual, **fields} for n in range(size)]


def jsonl(cases):
    return "set.jsonl", (f"{json.dumps(case)}\n" for case in cases)


def table(size, header="question,answer,contexts"):
    cells = f",{prose(3)}" * header.count(",")
    return "set.csv", [f"{header}\n", *(f"q{n}{cells}\n" for n in range(size))]


def unnamed_columns(size):
    return "set.csv", f"question{',' * size}\n" + f"q{',7' * size}\n" * 20


def printed_list(size):
    passages = [f"Order {n}\nships." for n in range(size)]
    return "set.csv", f'contexts\n"{passages}"'


def yaml(size):
    return "set.yaml", (f"- question: q{n}\n  answer: {prose(3)}\n" for n in range(size))


def aliases(size):
    first = f"- &first {{question: q, contexts: [{'a passage, ' * 20}]}}\n"
    return "set.yaml", [first, *(f"- {{<<: *first, question: q{n}}}\n" for n in range(size))]


def nested(depth):
    return f'{{"question": "q", "note": {"[" * depth}{"]" * depth}}}\n'


def workbook(sheet, strings=()):
    """Written by hand, since a library would hold all that the zip file squeezes."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r1" Type="%s/%s" Target="%s"/></Relationships>'
    listing = '<sheets><sheet name="Cases" sheetId="1" r:id="r1"/></sheets>'
    header = f'<row r="1">{cell("question")}</row>'
    parts = {
        "_rels/.rels": [link % (kind, "officeDocument", "xl/workbook.xml")],
        "xl/_rels/workbook.xml.rels": [link % (kind, "worksheet", "sheet.xml")],
        "xl/workbook.xml": [f'<workbook {main} xmlns:r="{kind}">{listing}</workbook>'],
        "xl/sharedStrings.xml": [f"<sst {main}>", *strings, "</sst>"],
        "xl/sheet.xml": [
            f"<worksheet {main}><sheetData>{header}",
            *sheet,
            "</sheetData></worksheet>",
        ],
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        for name, pieces in parts.items():
            with archive.open(name, "w") as part:
                part.writelines(piece.encode() for piece in pieces)
    return "set.xlsx", content.getvalue()


def cell(text, place=""):
    return f'<c {place and f"r={place!r}"} t="inlineStr"><is><t>{text}</t></is></c>'


def stray_value(row, column):
    return workbook([f'<row>{cell("q")}</row><row r="{row}">{cell("x", f"{column}{row}")}</row>'])


def formula_result(pieces):
    return workbook(['<row><c t="str"><f>A1</f><v>', *pieces, "</v></c></row>"])


def shared_text(pieces, uses):
    return workbook(['<row><c t="s"><v>0</v></c></row>'] * uses, ["<si><t>", *pieces, "</t></si>"])


def zipped(name, pieces):
    """The server sends a .gz file as compressed content."""
    with gzip.GzipFile(fileobj=(content := io.BytesIO()), mode="wb", compresslevel=1) as file:
        file.writelines(piece.encode() for piece in pieces)
    return f"{name}.gz", content.getvalue()


def page(paragraphs):
    body = "".join(f"<p>{prose(3, n)}</p>" for n in range(paragraphs))
    return "page.html", f"<html><body><article>{body}</article></body></html>"


def suite(cases, metrics="{contains: {pass_rate: 0}}"):
    return "s.eval.yaml", f"cases: {json.dumps(cases)}\nmetrics: {metrics}\n"


def judged(**fields):
    metrics = ("faithfulness", "answer_relevancy", "contextual_relevancy")
    cases = [
        {**row, "answer": f"{row['answer']} Or {row['question']}"} for row in rows(5, **fields)
    ]
    return suite(cases, json.dumps({name: {"mean": 0} for name in metrics}))


def many_metrics(size):
    metrics = {f"m{n}": {"metric": "contains", "pass_rate": 0} for n in range(size)}
    return suite(rows(200), json.dumps(metrics))


def many_tags(size):
    return suite(
        [{**row, "tags": [f"t{n}-{k}" for k in range(size)]} for n, row in enumerate(rows(100))]
    )


# Jobs, which the trial's process does with a file.


def read(path):
    load_cases(path)


def download(path):
    load_cases(url_of(path))


def ground(path):
    web_pages.page_case(url_of(path), "It ships.", None)


def split(path):
    split_sentences(path.read_text("utf-8"))


def run(path):
    import pytest

    reports = [
        f"--evals-{kind}={path.parent}/report.{kind}" for kind in ("json", "html", "markdown")
    ]
    flags = ["--evals", "--evals-judge=openai:gpt-6-luna", "--disable-plugin-autoload", "-pverdict"]
    with contextlib.redirect_stdout(output := io.StringIO()):
        status = pytest.main([*flags, *reports, f"--rootdir={path.parent}", str(path)])
    if status:
        raise VerdictError(re.search(r"(?m)^_+ .+ _+\n(.+)", output.getvalue())[1])


def ask_endpoint(path):
    name, text = suite(rows(1))
    (suite_file := path.with_name(name)).write_text(f"{text}target: {url_of(path)}\n", "utf-8")
    run(suite_file)


def url_of(path):
    return f"{os.environ['FILES_URL']}/{path.parent.name}/{path.name.removesuffix('.gz')}"


# Name: the job, the usual size, and the input of a given size.
GROWTH = {
    "CSV rows": (read, 5_000, table),
    "CSV columns": (
        read,
        100,
        lambda n: table(500, "question" + "".join(f",c{k}" for k in range(n))),
    ),
    "CSV columns with no name": (read, 10_000, unnamed_columns),
    "CSV cell length": (
        read,
        30_000,
        lambda n: ("set.csv", ["question\n", *[f"{prose(n)}\n"] * 5]),
    ),
    "CSV passages in a cell": (read, 20_000, printed_list),
    "JSONL rows": (read, 5_000, lambda n: jsonl(rows(n))),
    "JSONL rows, all alike": (read, 5_000, lambda n: jsonl(rows(1) * n)),
    "JSONL rows, each with its own key": (
        read,
        3_000,
        lambda n: jsonl({"input": "q", f"k{k}": 1} for k in range(n)),
    ),
    "JSON rows": (read, 5_000, lambda n: ("set.json", json.dumps({"cases": rows(n)}, indent=1))),
    "JSON depth": (read, 9, lambda n: ("set.jsonl", nested(n) * 3_000)),
    "YAML rows": (read, 3_000, yaml),
    "YAML aliases": (read, 5_000, aliases),
    "xlsx rows": (read, 4_000, lambda n: workbook([f"<row>{cell(prose(3))}</row>"] * n)),
    "xlsx cell length": (read, 900_000, lambda n: formula_result(["x" * n])),
    "xlsx sparse sheet": (read, 2_800, lambda n: stray_value(n + 2, "ZZ")),
    "xlsx formatted empty rows": (
        read,
        20_000,
        lambda n: workbook([f"<row>{cell('q')}</row>", *['<row><c s="0"/></row>'] * n]),
    ),
    "gzip download": (download, 5_000, lambda n: zipped(*table(n))),
    "web page paragraphs": (ground, 500, page),
    "splitting prose": (split, 10_000, lambda n: ("answer.txt", prose(n))),
    "splitting text with no end": (
        split,
        10_000,
        lambda n: ("answer.txt", "Dr. A. `b 1) ..., and " * n),
    ),
    "run: rows": (run, 500, lambda n: suite(rows(n))),
    "run: answer length": (run, 500, lambda n: suite(rows(50, answer=prose(n)))),
    "run: tags on each row": (run, 30, many_tags),
    "run: metrics": (run, 10, many_metrics),
    "run: sentences in a judged answer": (run, 60, lambda n: judged(answer=prose(n))),
    "run: judged passages": (run, 30, lambda n: judged(contexts=[prose(4, k) for k in range(n)])),
}


def past(limit):
    return repeat(MEGABYTE, limit // len(MEGABYTE) + 1)


def alias_levels():
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


# Name: the job, the input (a number is the size of an empty file), and words of the refusal.
REFUSALS = {
    "file size": (read, lambda: ("set.csv", limits.MAX_FILE_BYTES + 1), "larger than"),
    "cell size": (
        read,
        lambda: ("set.csv", ["question\n", *past(10 * limits.MAX_CELL_CHARS)]),
        "longer",
    ),
    "cases": (
        read,
        lambda: ("set.csv", "question\n" + "q\n" * 10 * limits.MAX_CASES),
        "more cases",
    ),
    "cases in JSON": (
        read,
        lambda: ("set.json", "[" + '{"input": "q"},' * 10 * limits.MAX_CASES + "{}]"),
        "more cases",
    ),
    "cases in YAML": (
        read,
        lambda: ("set.yaml", "- input: q\n" * 10 * limits.MAX_CASES),
        "more cases",
    ),
    "table size": (
        read,
        lambda: ("set.csv", "question" + "".join(f",c{n}" for n in range(5_000)) + "\nq" * 10_000),
        "cells",
    ),
    "JSON nesting": (read, lambda: ("set.json", nested(1_000_000)), "nested deeper"),
    "YAML nesting": (read, lambda: ("set.yaml", nested(1_000_000)), "nested deeper"),
    "YAML aliases": (read, lambda: ("set.yaml", alias_levels()), "Aliases expand"),
    "xlsx unpacked size": (read, lambda: formula_result(past(limits.MAX_FILE_BYTES)), "Unpacked"),
    "xlsx cell of 900 MB": (read, lambda: formula_result(past(900_000_000)), "longer"),
    "xlsx shared text of 900 MB": (read, lambda: shared_text(past(900_000_000), 1), "longer"),
    "xlsx shared text, much used": (
        read,
        lambda: shared_text([MEGABYTE], 100_000),
        "text of sheet",
    ),
    "xlsx value in the last cell": (read, lambda: stray_value(1_048_576, "XFD"), "spans"),
    "gzip download": (
        download,
        lambda: zipped("set.csv", past(limits.MAX_DOWNLOAD_BYTES)),
        "larger than",
    ),
    "redirects": (download, lambda: ("loop.csv", ""), "redirects"),
    "endpoint reply": (ask_endpoint, lambda: zipped("reply", past(100_000_000)), "sent more"),
    "repeats": (run, lambda: suite(rows(1), "[contains]\nrepeats: 1000000000"), "100"),
    "web page time": (ground, lambda: ("drip.html", ""), "took longer"),
    "web page size": (ground, lambda: zipped("page.html", past(100_000_000)), "larger than"),
    "web page elements": (
        ground,
        lambda: ("page.html", "<html><body>" + "<p>a</p>" * 600_000),
        "elements",
    ),
    "record size": (
        encoding.read_file,
        lambda: ("ev.json", limits.MAX_FILE_BYTES),
        "A record may",
    ),
    "graded output": (
        lambda path: grade("numeric", path.read_text("utf-8"), gold=1),
        lambda: ("answer.txt", past(10 * MAX_OUTPUT)),
        "a grader reads",
    ),
}


def peak_mb():
    # Not getrusage, whose peak starts from that of the parent.
    return int(Path("/proc/self/status").read_text("ascii").split("VmHWM:")[1].split()[0]) / 1000


def measure(job, paths):
    """In the trial's own process: print the cost of each file, and what it was refused with."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
    for path in map(Path, paths):
        started, before, refusal = time.process_time(), peak_mb(), ""
        try:
            job(path)
        except VerdictError as error:
            refusal = str(error).replace(f"{path.parent}{os.sep}", "")
        print(json.dumps([time.process_time() - started, peak_mb() - before, refusal]), flush=True)


def save(root, name, content):
    path = Path(tempfile.mkdtemp(dir=root), name)
    with path.open("wb") as file:
        if isinstance(content, int):
            file.truncate(content)
        elif isinstance(content, bytes):
            file.write(content)
        else:
            pieces = [content] if isinstance(content, str) else content
            file.writelines(piece.encode() for piece in pieces)
    return path


def trial(kind, name, root, inputs):
    paths = [save(root, *made) for made in inputs]
    command = [sys.executable, __file__, "--measure", kind, name, *paths]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    if done.returncode:
        print(f"{name:36} ended with {done.returncode}: {done.stderr[-600:]}")
        return None
    return [json.loads(line) for line in done.stdout.splitlines()]


def grows_in_step(name, root):
    _, size, make = GROWTH[name]
    if not (costs := trial("growth", name, root, map(make, (2, size, 10 * size)))):
        return False
    (seconds, mb, _), (more_seconds, more_mb, refusal) = costs[1:]
    more_mb += mb
    ratios = more_seconds / max(seconds, FLOOR_SECONDS), more_mb / max(mb, FLOOR_MB)
    good = max(ratios) <= MOST_GROWTH and not refusal
    print(
        f"{name:36}{size:8,}{seconds:7.2f}{more_seconds:7.2f}{ratios[0]:6.1f}"
        f"{mb:7.0f}{more_mb:7.0f}{ratios[1]:6.1f}{'' if good else f'  FAILED {refusal}'}"
    )
    return good


def is_refused(name, root):
    _, make, words = REFUSALS[name]
    if not (costs := trial("refusal", name, root, [make()])):
        return False
    [(seconds, mb, refusal)] = costs
    good = words in refusal and seconds <= MOST_REFUSAL_SECONDS
    print(
        f"{name:36}{seconds:6.2f}{mb:6.0f}  {'' if good else 'FAILED '}{' '.join(refusal.split())}"
    )
    return good


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        packed = Path(f"{self.translate_path(self.path)}.gz")
        with contextlib.suppress(OSError):  # The client hangs up at its limit.
            if "/loop." in self.path:
                self.begin(302, "Location", self.path)
            elif "/drip." in self.path:
                self.begin(200, "Content-Type", "text/html")
                while self.wfile.write(b" "):
                    time.sleep(0.1)
            elif packed.exists():
                self.begin(200, "Content-Encoding", "gzip")
                self.wfile.write(packed.read_bytes())
            else:
                super().do_GET()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def begin(self, status, header, value):
        self.send_response(status)
        self.send_header(header, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def main(words):
    from support.wire import faithful_unless, serve

    def chosen(trials):
        return [name for name in trials if not words or any(word in name for word in words)]

    with (
        tempfile.TemporaryDirectory() as root,
        serve(faithful_unless("in 3 days")) as wire,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=root)) as files,
    ):
        threading.Thread(target=files.serve_forever, daemon=True).start()
        os.environ.update(wire.environment, FILES_URL=f"http://127.0.0.1:{files.server_port}")
        print(f"{'At ten times the size':36}    size  CPU s    x10 ratio     MB    x10 ratio")
        results = [grows_in_step(name, root) for name in chosen(GROWTH)]
        print(f"\n{'Past the limit':36} CPU s    MB")
        results += [is_refused(name, root) for name in chosen(REFUSALS)]
        files.shutdown()
    return 0 if all(results) else 1


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--measure", kind, name, *paths]:
            measure((GROWTH if kind == "growth" else REFUSALS)[name][0], paths)
        case words:
            sys.exit(main(words))
