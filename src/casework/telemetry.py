"""Logs, traces and metrics. They take ids, definitions' names and codes, and never content.

Nothing leaves the process unless the operator sets OTEL_EXPORTER_OTLP_ENDPOINT.
"""

import json
import logging
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

from casework.errors import SetupError

log = logging.getLogger("casework")
log.addHandler(logging.NullHandler())

_tracer: Any = None
_meter: Any = None
_counters: dict[str, Any] = {}


def event(name: str, level: int = logging.INFO, **fields: str | float | None) -> None:
    log.log(level, name, extra={"fields": fields})


def place_of(error: BaseException) -> str:
    """An error's type and where it was raised. Its message could hold content."""
    frame = (traceback.extract_tb(error.__traceback__) or [None])[-1]
    return (
        f"{type(error).__name__} at {frame.filename.rpartition('/')[2]}:{frame.lineno}"
        if frame
        else type(error).__name__
    )


@contextmanager
def span(name: str, **attributes: str) -> Iterator[None]:
    if _tracer is None:
        yield
        return
    options = {"record_exception": False, "set_status_on_exception": False}
    with _tracer.start_as_current_span(f"casework.{name}", attributes=attributes, **options) as current:
        try:
            yield
        except BaseException as error:
            current.set_attribute("ended_by", type(error).__name__)
            raise


def count(name: str, amount: int = 1, **attributes: str) -> None:
    if _meter is not None:
        if name not in _counters:
            _counters[name] = _meter.create_counter(f"casework.{name}")
        _counters[name].add(amount, attributes)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {key: value for key, value in getattr(record, "fields", {}).items() if value is not None}
        return json.dumps({"at": at, "level": record.levelname.lower(), "event": str(record.msg), **fields})


@contextmanager
def configured(env: Mapping[str, str], *, default_level: str | None = None) -> Iterator[None]:
    with ExitStack() as stack:
        # Libraries log what they handle, and with no handler at all Python would print it.
        silence = logging.NullHandler()
        logging.root.addHandler(silence)
        stack.callback(logging.root.removeHandler, silence)
        if level := env.get("CASEWORK_LOG", default_level):
            if level.upper() not in ("DEBUG", "INFO", "WARNING", "ERROR"):
                raise SetupError("CASEWORK_LOG must be debug, info, warning or error.")
            handler = logging.StreamHandler()
            handler.setFormatter(_JsonLines())
            log.addHandler(handler)
            log.setLevel(level.upper())
            stack.callback(log.removeHandler, handler)
        if endpoint := env.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
            _export(endpoint.rstrip("/"), stack)
        yield


def _export(endpoint: str, stack: ExitStack) -> None:
    global _tracer, _meter
    try:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SetupError('OTEL_EXPORTER_OTLP_ENDPOINT needs the otel extra: pip install ".[otel]".') from None
    # These providers are never made global, so no library's own instrumentation, which may hold content, reaches them.
    resource = Resource.create({"service.name": "casework"})
    traces = TracerProvider(resource=resource)
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    metrics = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter(f"{endpoint}/v1/metrics"))], resource)
    _tracer, _meter = traces.get_tracer("casework"), metrics.get_meter("casework")
    _counters.clear()
    stack.callback(traces.shutdown)
    stack.callback(metrics.shutdown)
