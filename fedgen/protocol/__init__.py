"""Private. Typed queries and replies, their wire format, and the aggregator."""

from fedgen.offline import silence_telemetry

silence_telemetry()
