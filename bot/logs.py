"""One JSON object a line on stderr, from Skipjack and its libraries alike, with secrets masked."""

import logging
import re
import sys
from collections.abc import Iterable

import structlog
from structlog.typing import EventDict, Processor

MASK = "[secret]"
_MIN_SECRET_LENGTH = 6  # masking anything shorter would garble ordinary words
_SECRET_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|\b(?:gh[pousr]|github_pat)_[\w.-]{8,}"
    r"|\beyJ[\w-]{8,}\.[\w-]+\.[\w-]+"
    r"|(?<=://)[^/\s@:]+:[^/\s@]+(?=@)"
    r"|(?<=app-manifests/)[^/\s]+"
    r"|(?<=[?&])(?:token|code|state|sig)=[^&\s]+",
    re.DOTALL,
)
_known_secrets: set[str] = set()


def hide(secrets: Iterable[str]) -> None:
    _known_secrets.update(secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH)


def masked(text: str) -> str:
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _SECRET_SHAPES.sub(MASK, text)


def _masked_value(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [_masked_value(item) for item in value]
    return masked(str(value))


def _mask_fields(logger: object, method: str, fields: EventDict) -> EventDict:
    return {name: _masked_value(value) for name, value in fields.items()}


def configure(level: str) -> None:
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*common, structlog.stdlib.add_logger_name],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _mask_fields,
                structlog.processors.JSONRenderer(),
            ],
        )
    )
    # Libraries stay at warnings: below that they log statements and requests, with their contents.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(level.upper())
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds a plain-text handler of its own
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
