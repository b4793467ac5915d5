"""Training by a stage's strategy where all the rows are in one place."""

from fedgen.config.settings import StageSettings
from fedgen.learning.examples import Examples
from fedgen.learning.model import Model
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.learning.training import Plan, train
from fedgen.registry import STRATEGIES
from fedgen.tensors import Tensors


def train_on_gradients(model: Model, examples: Examples, stage: StageSettings) -> None:
    """All the rounds of a strategy that `sends_gradients`, in place and without messages."""
    strategy = STRATEGIES.find(stage.strategy.name)(stage, model)
    state = ServerState(_weights(model))
    for number in range(1, stage.rounds + 1):
        rule = strategy.local_rule(stage.strategy, model, {}, {})
        rule.start(model)
        plan = rule.plan(Plan(1, stage.batch_size, stage.learning_rates(number)))
        for prefix, part in model.parts().items():
            if len(of_part := model.examples_for(prefix, examples)):
                train(part, of_part, plan, correct=rule.correct)
        rule.finish()
        state = strategy.step(state, RoundTotal(number, _weights(model)))
        model.load_state_dict(state.weights)


def _weights(model: Model) -> Tensors:
    return {name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}
