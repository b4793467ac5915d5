"""Private. The ServerApp: a run's stages, and the one round loop."""

from fedgen.offline import silence_telemetry

silence_telemetry()
