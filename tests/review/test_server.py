"""The review page's server and its guards."""

import json
import socket

from ifnoise_jax import load_run
from ifnoise_jax.audit.review.server import application
from ifnoise_jax.audit.review.session import Session
from tests.review.helpers import logged


def test_the_server_answers_only_its_own_page(texts):
    client, own = application(Session(texts, "Al", dict), "secret").test_client(), "http://127.0.0.1:8123"

    def status(path="/secret/answers", answer={}, data=None, **headers):  # noqa: B006
        body = data or json.dumps({"answers": [{"key": "k", "row": 0, "label": 1} | answer]})
        return client.post(path, base_url=own, data=body, headers=headers).status_code

    assert status("/other/answers") == status("/answers") == 403
    assert (
        status(Host="elsewhere.test:8123")
        == status(Origin="http://elsewhere.test")
        == status(Origin="null")
        == 403
    )
    assert "prints a new one" in client.get("/other/", base_url=own).text
    odd = ({"row": 300}, {"label": 3}, {"row": -1}, {"row": "0"}, {"replaces": 1}, {"key": None})
    assert {status(answer=each) for each in odd} | {
        status(data=each) for each in ("[" * 100_000, "[]", "{")
    } == {400}
    for path in (
        "/secret/../config.json",
        "/secret/assets/..",
        "/secret/config.json",
        "/secret/picture/0/0/full",
    ):
        assert client.get(path, base_url=own).status_code in (403, 404)
    assert logged(texts) == [] and status(Origin=own) == status() == 200 and logged(texts) == [("1", "bug")]


def test_two_servers_ask_different_rows_and_neither_undoes_the_others_answer(photos):
    first, second = Session(photos, "Al", dict), Session(photos, "Bo", dict)
    one, other = first.next_question("a", [])["question"], second.next_question("b", [])["question"]
    assert one["row"] != other["row"] and one["suggested"] is None
    first.record([{"key": "k1", "row": one["row"], "label": 0, "round": one["round"]}])
    assert second.record([{"key": "k2", "row": one["row"], "label": 1, "replaces": ["k1"]}])["disputed"] == 1
    assert [[each["reviewer"] for each in answers] for answers in first.disputes()] == [["Al", "Bo"]]
    assert (
        first.record([{"key": "k3", "row": one["row"], "label": 1, "settles": ["k1", "k2"]}])["disputed"] == 0
    )


def test_the_grid_offers_every_flagged_image(photos):
    grid, run = Session(photos, "Al", dict).grid(), load_run(photos)
    assert sum(len(each["rows"]) for each in grid["confusions"]) == run.metrics["flagged"] > 0


def test_a_busy_port_is_named(texts, refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another program is using it" in refused("review", texts, "--port", taken.getsockname()[1])
