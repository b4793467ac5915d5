"""Private. The round loop, its strategies, and what carries its messages."""

from fedgen.offline import silence_telemetry

silence_telemetry()
