"""ExquisiteNet with its training pass in C++, so that Cho's grid fits a small machine.

It has the built-in network's first weights and, up to rounding, its gradients. It takes batches
of up to 32 grey images of 28x28 pixels, on one thread. It needs g++ and PyTorch for x86 Linux.
"""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fedgen.images.classifiers.exquisitenet import ExquisiteNet

FLAGS = ["-O3", "-ffast-math", "-fopenmp-simd", "-march=native", "-mprefer-vector-width=512"]


@cache
def kernels() -> ctypes.CDLL:
    source, blas = Path(__file__).with_suffix(".cpp"), Path(torch.__file__).with_name("lib")
    with tempfile.TemporaryDirectory() as folder:
        compiled, library = f"{folder}/kernels.o", f"{folder}/kernels.so"
        # In two steps, since linking with -ffast-math would change the whole process's arithmetic.
        subprocess.run(["g++", *FLAGS, "-fPIC", "-c", source, "-o", compiled], check=True)
        link = [f"-L{blas}", "-ltorch_cpu", "-lm"]
        subprocess.run(["g++", "-shared", compiled, *link, "-o", library], check=True)
        return ctypes.CDLL(library)


def addresses(*tensors: Tensor) -> list[ctypes.c_void_p]:
    assert all(tensor.is_contiguous() and tensor.is_cpu for tensor in tensors)
    return [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]


class TrainingPass(torch.autograd.Function):
    @staticmethod
    def forward(context, maps: Tensor, weights: Tensor, statistics: Tensor) -> Tensor:
        assert maps.shape[1:] == (28, 28, 1) and len(maps) <= 32
        context.size, output = len(weights), torch.empty(len(maps), 1, 1, 350)
        kernels().forward(len(maps), *addresses(maps, weights, statistics, output))
        return output

    @staticmethod
    def backward(context, slopes: Tensor) -> tuple[None, Tensor, None]:
        slopes, gradients = slopes.contiguous(), torch.empty(context.size)
        kernels().backward(*addresses(slopes, gradients))
        return None, gradients, None


class FlatStages(nn.Module):
    """The stages' weights as one vector, and their batch norms' statistics as another."""

    def __init__(self, stages: nn.Module) -> None:
        super().__init__()
        running = {name: b for name, b in stages.named_buffers() if b.is_floating_point()}
        # In a tuple, so that they are no part of this module's state.
        self.built_in = (stages, dict(stages.named_parameters()), running)
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(stages.parameters()))
        self.register_buffer("statistics", torch.cat(list(running.values())))

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and len(maps) > 1:
            return TrainingPass.apply(maps, self.weights, self.statistics)
        stages, parameters, running = self.built_in
        tensors = shaped(self.weights, parameters) | shaped(self.statistics, running)
        return functional_call(stages.train(self.training), tensors, maps)


def shaped(vector: Tensor, like: dict[str, Tensor]) -> dict[str, Tensor]:
    pieces = vector.split([tensor.numel() for tensor in like.values()])
    return {name: piece.view_as(like[name]) for name, piece in zip(like, pieces, strict=True)}


class QuickExquisiteNet(ExquisiteNet):
    def __init__(self, schema, options) -> None:
        super().__init__(schema, options)
        self.stages = FlatStages(self.stages)
