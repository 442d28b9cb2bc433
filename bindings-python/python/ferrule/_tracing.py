"""OpenTelemetry spans around calls, with the trace context in `_meta`.

A program that traces has imported the API to set a provider, so we never import it first, and others pay nothing.
"""

from __future__ import annotations

from typing import Any

API = "opentelemetry.trace"


class Span:
    """A span that is current from its start until `end`."""

    def __init__(self, tracer: Any, kind: Any, method: str, name: str | None, parent: Any) -> None:
        from opentelemetry import context, trace

        attributes = {"mcp.method.name": method}
        if name and method == "tools/call":
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        elif name and method == "prompts/get":
            attributes["gen_ai.prompt.name"] = name
        else:
            name = None
        self._span = tracer.start_span(f"{method} {name}" if name else method, parent, kind, attributes)
        self._token = context.attach(trace.set_span_in_context(self._span, parent))

    def fail(self, error_type: str) -> None:
        """Records the type only: messages carry keys and paths."""
        from opentelemetry.trace import StatusCode

        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR)

    def end(self) -> None:
        from opentelemetry import context

        context.detach(self._token)
        self._span.end()


def _tracer() -> Any:
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return provider.get_tracer("ferrule")


def active() -> bool:
    return _tracer() is not None


def serving(method: str, name: str, call: Any) -> Span | None:
    if (tracer := _tracer()) is None:
        return None
    from opentelemetry import context, propagate, trace

    carrier = {key: value for key, value in (call.meta() or {}).items() if isinstance(value, str)}
    return Span(tracer, trace.SpanKind.SERVER, method, name, propagate.extract(carrier, context.get_current()))


def calling(method: str, name: str | None, options: dict[str, Any]) -> Span | None:
    """Also adds the trace context to the call's `options`."""
    if (tracer := _tracer()) is None:
        return None
    from opentelemetry import propagate, trace

    span = Span(tracer, trace.SpanKind.CLIENT, method, name, None)
    options["meta"] = dict(options.get("meta") or {})
    propagate.inject(options["meta"])
    return span
