"""The main text of a web page: to hold an answer against, or to write questions on."""

import warnings
from email.message import Message
from typing import Any

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line

MAX_PAGE_BYTES = 5_000_000
MAX_PAGE_SECONDS = 15
MAX_PAGE_ELEMENTS = 50_000

_HTML = ("", "text/html", "application/xhtml+xml")
_OTHER_TEXT = ("/json", "+json", "/xml", "+xml")
# As browsers read them. Strict Latin-1 has no euro sign and no curly quotes.
_CHARSETS = {"iso-8859-1": "cp1252", "utf-8": "utf-8-sig"}


class UnreadablePage(InputError):
    def __init__(self, problem: str, where: str) -> None:
        remedy = "Save its text, and give that to `verdict check --context-file`."
        super().__init__(problem, remedy=remedy, where=where)


def page_case(url: str, output: str, question: str | None) -> Case:
    """`output` with the page as its context."""
    from pytest_verdict.datasets.fetch import fetch, public_url

    page = fetch(url.strip(), max_bytes=MAX_PAGE_BYTES, seconds=MAX_PAGE_SECONDS)
    where = public_url(page.url)
    if not (text := _main_text(page.content, page.content_type, where).strip()):
        problem = "The page has no text to read. It may need JavaScript, or not be whole HTML."
        raise UnreadablePage(problem, where)
    return Case(
        input=question, actual_output=output, retrieval_context=[text], metadata={"url": where}
    )


def _main_text(content: bytes, content_type: str, where: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    kind, charset = content_type.partition(";")[0].strip().lower(), header.get_content_charset()
    is_text = kind in _HTML or kind.startswith("text/") or kind.endswith(_OTHER_TEXT)
    if not is_text or (b"\0" in content[:1000] and not charset):
        problem = f"The page is not text: it is {one_line(kind) or 'of no stated type'}."
        raise UnreadablePage(problem, where)
    if kind in _HTML and not charset:
        return _extract(content, where)
    charset = charset or "utf-8"
    try:
        text = content.decode(_CHARSETS.get(charset, charset))
    except (UnicodeError, LookupError):
        problem = f"The page cannot be read as {one_line(charset.upper())} text."
        raise UnreadablePage(problem, where) from None
    return _extract(text, where) if kind in _HTML else text


def _extract(html: str | bytes, where: str) -> str:
    if (tree := _trafilatura().load_html(html)) is None:
        return ""
    if (size := sum(1 for _ in tree.iter())) > MAX_PAGE_ELEMENTS:
        problem = f"The page has {size:,} elements, past the limit of {MAX_PAGE_ELEMENTS:,}."
        raise UnreadablePage(problem, where)
    # Readers' comments are not what the page says.
    return _trafilatura().extract(tree, include_comments=False) or ""


def html_as_markdown(content: bytes) -> str:
    """The headings and paragraphs of the main text, without menus or markup."""
    # It takes only whole pages, and documentation is often kept as fragments.
    whole = content if b"<html" in content[:2000].lower() else b"<html><body>" + content
    if (page := _trafilatura().load_html(whole)) is None:
        return ""
    for element in page.xpath("//script|//style|//nav|//footer|//aside|//template|//head"):
        element.drop_tree()
    for element in page.xpath("//h1|//h2|//h3|//h4|//h5|//h6"):
        element.text = f"\u2029# {element.text or ''}"
    for element in page.xpath("//td|//th|//br"):
        element.tail = f" {element.tail or ''}"
    for element in page.xpath("//h1|//h2|//h3|//h4|//h5|//h6|//p|//div|//li|//tr|//pre|//dd"):
        element.tail = f"\u2029{element.tail or ''}"
    main = next(iter(page.xpath("//main")), page)
    paragraphs = (" ".join(each.split()) for each in main.text_content().split("\u2029"))
    return "\n\n".join(filter(None, paragraphs))


def _trafilatura() -> Any:
    # Its downloader, which is not used, warns on import of a missing proxy library.
    with warnings.catch_warnings(action="ignore"):
        import trafilatura
    return trafilatura
