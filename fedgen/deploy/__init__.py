"""Private. Real sites: their bundles, and the Flower processes at each end."""

from fedgen.offline import silence_telemetry

silence_telemetry()
