"""Private. The ClientApp: a site's data, its release policy and its log."""

from fedgen.offline import silence_telemetry

silence_telemetry()
