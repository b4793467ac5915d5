import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from fedgen.runtimes.deploy.gate import MAY_JOIN, Gate, key_header

SITE, TOKEN = key_header(b"idle"), {"Authorization": "Bearer secret"}
PASSED = 418


def client(port):
    """In process: the port only tells the gate which of its sockets was reached."""
    gate = Gate(
        PlainTextResponse("the SuperLink", PASSED),
        private=("127.0.0.1", 2),
        token="secret",
        nodes={b"idle": 1, b"connected": 2},
        is_connected=lambda node: node == 2,
    )
    return TestClient(gate, base_url=f"https://127.0.0.1:{port}")


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/start-run",
        "/v1/control/register-node",
        "/v1/runtime/acquire-task",
        "/v1/fleet/register-node",
        "/v1/fleet/%2e%2e/control/start-run",
        "/v1/fleet/pull-messages/",
        "/docs",
    ],
)
def test_the_public_socket_serves_node_routes_alone(path):
    headers = SITE | TOKEN | {"Host": "127.0.0.1:2"}
    assert client(1).post(path, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (SITE, PASSED),
        ({}, 401),
        (key_header(b"unregistered"), 401),
        (SITE | {"Content-Length": str(2**30)}, 413),
        (SITE | {"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_a_node_route_takes_a_registered_key_and_a_bounded_body(headers, status):
    response = client(1).post("/v1/fleet/pull-messages", headers=headers, content=b"x")
    assert response.status_code == status


@pytest.mark.parametrize(("key", "status"), [(b"idle", 200), (b"connected", 409), (b"other", 401)])
def test_a_site_learns_whether_it_may_join(key, status):
    assert client(1).get(MAY_JOIN, headers=key_header(key)).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"), [(TOKEN, PASSED), (SITE, 401), ({"Authorization": "Bearer x"}, 401)]
)
def test_the_private_socket_takes_the_token(headers, status):
    assert client(2).post("/v1/control/start-run", headers=headers).status_code == status
