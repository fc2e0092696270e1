"""Log lines on stderr, in the format that the observatories' log collectors already parse."""

import logging
import sys

FORMAT = "%(asctime)s %(levelname)s %(name)s %(message)s"


class _StderrHandler(logging.Handler):
    """Looks sys.stderr up for each line, since progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(self.format(record) + "\n")
        sys.stderr.flush()


def stderr_logger(name: str) -> logging.Logger:
    """A logger that writes each line exactly once, however the host process has set logging up."""
    logger = logging.getLogger(name)
    if not logger.handlers:
        handler = _StderrHandler()
        handler.setFormatter(logging.Formatter(FORMAT))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    return logger
