"""Private. What carries the two apps: this process, Ray, or real machines."""

from fedgen.offline import silence_telemetry

silence_telemetry()
