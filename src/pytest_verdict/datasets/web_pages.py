"""The main text of a web page, to hold an answer against."""

import warnings
from collections.abc import Callable
from email.message import Message

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets.fetch import Fetched, fetch, public_url

MAX_PAGE_BYTES = 5_000_000
MAX_PAGE_SECONDS = 15
MAX_PAGE_ELEMENTS = 50_000

Guard = Callable[[str], None]
_HTML = ("", "text/html", "application/xhtml+xml")
_OTHER_TEXT = ("/json", "+json", "/xml", "+xml")
# As browsers read them. Strict Latin-1 has no euro sign and no curly quotes.
_CHARSETS = {"iso-8859-1": "cp1252", "utf-8": "utf-8-sig"}


class UnreadablePage(InputError):
    def __init__(self, problem: str, where: str) -> None:
        remedy = "Save its text, and give that to `verdict check --context-file`."
        super().__init__(problem, remedy=remedy, where=where)


def page_case(url: str, output: str, question: str | None, allow: Guard | None = None) -> Case:
    """`output` with the page as its context. `allow` may refuse any URL, redirects included."""
    page = fetch(url.strip(), max_bytes=MAX_PAGE_BYTES, seconds=MAX_PAGE_SECONDS, allow=allow)
    where = public_url(page.url)
    if not (text := _main_text(page, where).strip()):
        problem = "The page has no text to read. It may need JavaScript, or not be whole HTML."
        raise UnreadablePage(problem, where)
    return Case(
        input=question, actual_output=output, retrieval_context=[text], metadata={"url": where}
    )


def _main_text(page: Fetched, where: str) -> str:
    header = Message()
    header["Content-Type"] = page.content_type
    kind, charset = (
        page.content_type.partition(";")[0].strip().lower(),
        header.get_content_charset(),
    )
    is_text = kind in _HTML or kind.startswith("text/") or kind.endswith(_OTHER_TEXT)
    if not is_text or (b"\0" in page.content[:1000] and not charset):
        problem = f"The page is not text: it is {one_line(kind) or 'of no stated type'}."
        raise UnreadablePage(problem, where)
    if kind in _HTML and not charset:
        return _extract(page.content, where)
    charset = charset or "utf-8"
    try:
        text = page.content.decode(_CHARSETS.get(charset, charset))
    except (UnicodeError, LookupError):
        problem = f"The page cannot be read as {one_line(charset.upper())} text."
        raise UnreadablePage(problem, where) from None
    return _extract(text, where) if kind in _HTML else text


def _extract(html: str | bytes, where: str) -> str:
    with warnings.catch_warnings():
        # Its downloader, which is not used, warns on import of a missing proxy library.
        warnings.simplefilter("ignore")
        import trafilatura

    if (tree := trafilatura.load_html(html)) is None:
        return ""
    if (size := sum(1 for _ in tree.iter())) > MAX_PAGE_ELEMENTS:
        problem = f"The page has {size:,} elements, past the limit of {MAX_PAGE_ELEMENTS:,}."
        raise UnreadablePage(problem, where)
    # Readers' comments are not what the page says.
    return trafilatura.extract(tree, include_comments=False) or ""
