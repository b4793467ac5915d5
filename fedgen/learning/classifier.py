"""What the classifiers share: a body that makes features, and a linear head."""

from abc import abstractmethod
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import Generator, Model, Objective
from fedgen.tensors import Tensors

# Added to the covariance's diagonal, as a share of its mean.
_SHRINKAGE = 1e-3


class Classifier(Model):
    head: nn.Linear

    @abstractmethod
    def embed(self, features: Tensor) -> Tensor:
        """Encoded rows to the head's input, (N, D)."""

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.embed(features))

    def objectives(self) -> list[Objective]:
        return [Objective("loss", list(self.parameters()), self._loss)]

    def _loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self(batch.features), batch.labels, reduction="none")

    def derive_from(self, generator: Generator) -> bool:
        """In place of pre-training, set the weights from the generator's own, if they follow."""
        return False

    def examples_for(self, part: str, examples: Examples) -> Examples:
        return examples.labelled()

    def batches(self, examples: Examples, size: int) -> Iterator[Batch]:
        return super().batches(examples.labelled(), size)

    @torch.no_grad()
    def logits(self, examples: Examples) -> Tensor:
        self.eval()
        chunks = [self(batch.features).cpu() for batch in examples.in_order(self.device)]
        return torch.cat(chunks) if chunks else torch.zeros(0, self.head.out_features)

    def refit_steps(self) -> int:
        return 1

    def zero_sums(self, step: int) -> Tensors:
        classes, width = self.head.weight.shape
        shapes = {"count": (classes,), "sum": (classes, width), "outer": (width, width)}
        return {name: torch.zeros(shape, dtype=torch.float64) for name, shape in shapes.items()}

    @torch.no_grad()
    def sums(self, examples: Examples, step: int, min_count: int) -> Tensors:
        examples = examples.labelled()
        examples = examples.subset(examples.labels.bincount()[examples.labels] >= min_count)
        totals = self.zero_sums(step)
        for batch in examples.in_order(self.device):
            embedded, labels = self.embed(batch.features).cpu().double(), batch.labels.cpu()
            totals["count"] += labels.bincount(minlength=len(totals["count"]))
            totals["sum"].index_add_(0, labels, embedded)
            totals["outer"].addmm_(embedded.T, embedded)
        return totals

    @torch.no_grad()
    def refit(self, totals: Tensors, step: int) -> None:
        """Replace the head by linear discriminant analysis of the real rows' features.

        With class means m_c, pooled within-class covariance S and class shares p_c:
        w_c = S^-1 m_c and b_c = log p_c - w_c . m_c / 2.
        """
        counts = totals["count"]
        # Too few rows for a covariance: the trained head is the better estimate.
        if counts.min() == 0 or counts.sum() < 4 * self.head.in_features:
            return
        means = totals["sum"] / counts[:, None]
        within = (totals["outer"] - totals["sum"].T @ means) / counts.sum()
        within.diagonal().add_(_SHRINKAGE * within.diagonal().mean() + 1e-12)
        weight = torch.linalg.solve(within, means.T).T
        self.head.weight.copy_(weight)
        self.head.bias.copy_((counts / counts.sum()).log() - (weight * means).sum(1) / 2)
