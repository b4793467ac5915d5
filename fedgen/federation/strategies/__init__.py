"""Private. One strategy a module, named as in the settings and exported as `STRATEGY`."""

from fedgen.federation.strategies.fedavg import FedAvg
from fedgen.lookup import find_module


def strategy_type(name: str) -> type[FedAvg]:
    return find_module(__name__, name, "strategy").STRATEGY
