"""Private. The one ServerApp and the one ClientApp that every runtime runs."""

from fedgen.offline import silence_telemetry

silence_telemetry()
