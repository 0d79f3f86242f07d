import asyncio
import json

import pytest
import standardwebhooks
from aiohttp import web

from tests.support.dists import wheel
from wheelgate.config.webhooks import Webhook, check_webhooks, signing_key
from wheelgate.core.errors import ConfigError
from wheelgate.services.webhooks import messages
from wheelgate.store.tables.events import StoredEvent

SECRET = "whsec_c2l4dGVlbiBvciBtb3JlIGJ5dGVzIGhlcmU="


class Receiver:
    """Checks each signature, and answers with the scripted statuses before it takes any."""

    def __init__(self):
        self.statuses, self.ids, self.taken = [], [], asyncio.Queue()
        self.called, self.awake = asyncio.Event(), asyncio.Event()
        self.awake.set()

    async def handle(self, request):
        message = standardwebhooks.Webhook(SECRET).verify(await request.read(), request.headers)
        self.ids.append(request.headers["webhook-id"])
        self.called.set()
        if not self.awake.is_set():
            await self.awake.wait()
            return web.Response(status=500)
        if self.statuses:
            return web.Response(status=self.statuses.pop(0), headers={"Location": "/hidden-path"})
        self.taken.put_nowait(message)
        return web.Response(status=204)

    async def projects(self, count):
        async with asyncio.timeout(10):
            return [(await self.taken.get())["data"]["project"] for _ in range(count)]


@pytest.fixture
async def receiver(aiohttp_server, monkeypatch):
    monkeypatch.setattr("wheelgate.gateway.server.jobs.WEBHOOK_INTERVAL", 0.01)
    monkeypatch.setattr("wheelgate.services.webhooks.sender.RETRY_AFTER", (0.01,))
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/hidden-path", receiver.handle)
    url = (await aiohttp_server(app)).make_url("/hidden-path")
    receiver.config = f'\n[webhook.ops]\nurl = "{url}"\nsecret = "{SECRET}"\nevents = ["upload"]\n'
    yield receiver
    receiver.awake.set()


async def test_events_arrive_signed_in_order_and_from_one_node(nodes, receiver, capsys, caplog):
    receiver.statuses = [500, 307]
    gates = await nodes(more=receiver.config)
    names = [f"acme-{number}" for number in range(6)]
    for number, name in enumerate(names):
        await gates[number % 2].publish(wheel(name))
    assert await receiver.projects(6) == names
    assert len(receiver.ids) == 8 and len(set(receiver.ids[:3])) == 1
    ours = [each.getMessage() for each in caplog.records if each.name.startswith("wheelgate")]
    logged = capsys.readouterr().err + "\n".join(ours)
    lines = [line for line in logged.splitlines() if "webhook" in line]
    assert "it answered 500" in lines[0]
    assert not any("hidden-path" in line or SECRET[6:] in line for line in lines)


async def test_a_new_webhook_starts_now_and_outlasts_a_hang_and_a_restart(gate, receiver):
    await gate.publish(wheel("before"))
    receiver.awake.clear()
    await gate.restart(gate.file.read_text() + receiver.config)
    await gate.publish(wheel("first"))
    await asyncio.wait_for(receiver.called.wait(), 10)
    await gate.publish(wheel("second"))
    await gate.stop()
    receiver.awake.set()
    await gate.start()
    assert await receiver.projects(2) == ["first", "second"]


async def test_a_receiver_that_hangs_is_tried_again(serve, receiver, monkeypatch):
    monkeypatch.setattr("wheelgate.services.webhooks.sender.FIRST_TIMEOUT", 0.2)
    receiver.awake.clear()
    gate = await serve(more=receiver.config)
    await gate.publish(wheel("acme"))
    await asyncio.wait_for(receiver.called.wait(), 10)
    receiver.awake = asyncio.Event()
    receiver.awake.set()
    assert await receiver.projects(1) == ["acme"]


def event(kind, reason=None, **details):
    return StoredEvent(
        1, kind, 1.0, "ann", None, "local", None, "acme", "1.0", None, reason, details
    )


def test_slack_gets_users_text_as_text():
    body = json.loads(messages.slack_body(event("yank", "<!channel> *now*" + "&" * 5000)))
    assert body["text"].startswith("wheelgate: yank acme 1.0: &lt;!channel&gt; *now*")
    assert body["mrkdwn"] is False and len(body["text"]) <= 3000
    assert body["blocks"][0]["text"] == {"type": "plain_text", "text": body["text"], "emoji": False}


def test_slack_names_who_is_exposed():
    who = [{"name": "bo", "via": "run 7", "address": "192.0.2.1"}, {"name": "", "address": "::1"}]
    body = messages.slack_body(event("exposure", who=who, who_count=5, cause="MAL-1"))
    assert json.loads(body)["text"].splitlines() == [
        "wheelgate: exposure to acme 1.0 (MAL-1) (in local, by ann)",
        "Downloaded by: bo (run 7, 192.0.2.1), anonymous (::1) and 3 more",
    ]


def test_slack_takes_a_count_of_files():
    assert "purge acme 1.0" in json.loads(messages.slack_body(event("purge", files=2)))["text"]


def test_a_secret_file_may_end_in_crlf(tmp_path):
    (tmp_path / "secret").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    webhook = Webhook(url="", secret_file=tmp_path / "secret")
    assert signing_key("ops", webhook) == b"sixteen or more bytes here"


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"url": "ftp://hooks.example/hidden", "secret": "s"}, "http or https"),
        ({}, "needs a secret"),
        ({"secret": "s", "secret_env": "S"}, "keep one"),
        ({"secret": "whsec_hidden!"}, "base64"),
    ],
)
def test_bad_settings_are_named_without_their_secrets(given, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        check_webhooks({"ops": Webhook(**{"url": "https://hooks.example/"} | given)})
    assert "hidden" not in str(raised.value)
