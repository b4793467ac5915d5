import pytest

from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.runtimes.ray_pool import _pool_size


def test_a_worker_must_fit_on_one_node():
    nodes = [{"CPU": 3}, {"CPU": 3}, {}]
    assert _pool_size(nodes, 10, compose(["runtime.threads=2"])) == (2, 0)
    with pytest.raises(FedgenError, match=r"3 \+ 3 \+ 0 CPUs, too few"):
        _pool_size(nodes, 10, compose(["runtime.threads=4"]))


def test_gpu_workers_are_counted_on_the_nodes_with_gpus():
    nodes = [{"CPU": 64}, {"CPU": 4, "GPU": 1}, {"CPU": 1, "GPU": 3}]
    assert _pool_size(nodes, 10, compose(["device=cuda"])) == (5, 0.25)
