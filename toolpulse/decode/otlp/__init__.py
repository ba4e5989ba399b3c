"""OpenTelemetry spans: `wire` reads a request, `conventions` keeps its tool spans, `decoder` makes calls."""
