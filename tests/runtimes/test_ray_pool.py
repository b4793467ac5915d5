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
    assert _pool_size(nodes, 10, compose(["device=cuda"]), 9) == (5, 0.25)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("device=cuda", (6, 0.3333)), ("device=cuda:1", (3, 0)), ("device=cpu", (64, 0))],
)
def test_no_more_workers_start_than_fit_in_the_gpus_memory(typed, expected):
    nodes = [{"CPU": 64, "GPU": 2}]
    assert _pool_size(nodes, 100, compose([typed]), workers_a_gpu=3) == expected
    assert _pool_size(nodes, 100, compose([typed, "runtime.workers=20"]), 3)[0] == 20
