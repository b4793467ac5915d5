"""FedAvg (McMahan et al., 2017): the mean of the sites' models, weighted by their rows."""

from fedgen.learning.strategy import Strategy

STRATEGY = Strategy
