"""How much is logged to standard error, and in which form."""

import json
import logging
from datetime import UTC, datetime


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        return json.dumps(line | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


def start_logging(verbosity: int, form: str) -> None:
    """Libraries stay at warnings, however much kubette says."""
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    (handler := logging.StreamHandler()).setFormatter(_JsonLines() if form == "json" else text)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("kubette").setLevel(logging.WARNING - 10 * min(verbosity, 2))
