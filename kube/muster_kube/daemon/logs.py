"""One JSON object per line on standard error, from Muster and its libraries alike."""

import logging
import sys
import threading

import msgspec
import structlog

_LOGGER = "muster"


def configure() -> None:
    stamped: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,  # Without local variables, which may hold keys.
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *stamped,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=lambda: logging.getLogger(_LOGGER),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamped,
            processor=lambda _, __, event: msgspec.json.encode(event, enc_hook=str).decode(),
        )
    )
    handler.addFilter(_is_worth_telling)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    set_level("info")
    # Python would print these three as plain text.
    logging.captureWarnings(True)
    sys.unraisablehook = threading.excepthook = _log_stray


def _is_worth_telling(record: logging.LogRecord) -> bool:
    """gRPC logs this with a traceback if a caller hangs up just as its call is being ended."""
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "ExecuteBatchError")


def _log_stray(stray: "sys.UnraisableHookArgs | threading.ExceptHookArgs") -> None:
    logging.getLogger(_LOGGER).error("an exception had no handler", exc_info=stray.exc_value)


def set_level(level: str) -> None:
    """Only Muster's own: the debug output of libraries can hold credentials."""
    logging.getLogger(_LOGGER).setLevel(level.upper())
