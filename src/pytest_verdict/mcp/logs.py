"""Logs as JSON lines on stderr. They never hold the text of a case."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("pytest_verdict.mcp")


def log(level: int, event: str, *, crash: BaseException | None = None, **fields: object) -> None:
    _logger.log(level, event, exc_info=crash, extra={"fields": fields})


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    # Below a warning, the SDKs log whole requests.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("pytest_verdict")
    ours.handlers.clear()
    ours.setLevel(level)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _message(record),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's message, which may quote a case.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line, default=str)


def _message(record: logging.LogRecord) -> str:
    # The cause of a retry quotes the provider, who may quote the case.
    if str(record.msg).startswith("Retrying") and isinstance(record.args, tuple):
        return f"Retrying {record.args[0]}."
    return record.getMessage()
