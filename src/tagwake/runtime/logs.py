"""One JSON object a line, on standard error. JSON's escaping keeps users' text from forging a line."""

import logging
import sys

import structlog
from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info


def configure_logs(level: str) -> None:
    number = logging.getLevelNamesMapping()[level.upper()]
    annotate = (add_log_level, TimeStamper(fmt="iso", key="time"), format_exc_info)
    structlog.configure(
        processors=[*annotate, JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(number),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    debugging = number == logging.DEBUG
    foreign = (*annotate, structlog.stdlib.add_logger_name) if debugging else annotate
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(JSONRenderer(), foreign_pre_chain=foreign))
    # Libraries stay at WARNING even when debugging: below that they print requests, with their secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # aiohttp quotes malformed requests, and so their tokens.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    if debugging:
        logging.getLogger("aiokafka").setLevel(logging.WARNING)
        logging.getLogger("asyncio").removeFilter(_not_from_aiokafka)
    else:
        # aiokafka logs every retry. We report each failure once ourselves.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        logging.getLogger("asyncio").addFilter(_not_from_aiokafka)


def log_at_any_level(event: str, **fields: str) -> None:
    structlog.wrap_logger(None, wrapper_class=structlog.make_filtering_bound_logger(logging.INFO)).info(event, **fields)


def _not_from_aiokafka(record: logging.LogRecord) -> bool:
    """aiokafka shields its requests, so one that we gave up on fails later, with nobody to receive its error."""
    return not (record.exc_info and type(record.exc_info[1]).__module__.startswith("aiokafka"))
