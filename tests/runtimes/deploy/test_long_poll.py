import asyncio

import pytest

from fedgen.runtimes.deploy import long_poll


@pytest.mark.parametrize(("pull", "push"), long_poll.HELD_UNTIL.items())
def test_a_request_for_messages_waits_for_a_push_and_misses_none(pull, push):
    passed = []

    async def superlink(scope, receive, send):
        passed.append(scope["path"])

    async def exchange():
        app = long_poll.LongPoll(superlink, hold_seconds=600)

        def call(path):
            return app({"type": "http", "path": path, "headers": []}, None, None)

        await call(pull)  # A first request is not held.
        await asyncio.gather(call(pull), call(push))
        await call(push)  # While nobody is asking.
        await call(pull)

    asyncio.run(exchange())
    assert passed == [pull, push, pull, push, pull]
