import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sklearn.metrics import cohen_kappa_score

from trueshift.analysis.answers import Answer, Endpoint, Rating, judge_answers
from trueshift.analysis.errors import AnalysisError
from trueshift.orchestrator.cli import main

# System x is right on 8 ids and y on 4; the wrong answer is the longer one.
WINNERS = ["x"] * 8 + ["y"] * 4
ANSWERS = [
    Answer(system, str(i), {"steps": 5}, text="5 steps" if system == winner else "a good 900 steps")
    for i, winner in enumerate(WINNERS)
    for system in "xy"
]
RATINGS = [Rating(str(i), "y", "x", winner) for i, winner in enumerate(WINNERS)]


def fair(a, b):
    return "**A**" if a == "5 steps" else "Let me see.\nThe answer is B."


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            made.seen.append((self.path, self.headers["Authorization"]))
            status = made.statuses.pop(0) if made.statuses else 200
            if status == "hang":
                made.released.wait()
                return
            texts = re.findall(r'Answer [AB]: "(.*)"', body["messages"][0]["content"]) or ["", ""]
            reply, refusal = {"choices": [{"message": {"content": made.judge(*texts)}}]}, None
            if made.picky and "temperature" in body:
                status, refusal = 400, {"error": {"message": "Unsupported value: 'temperature'"}}
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(
                json.dumps(reply if status == 200 else refusal or self.headers["Authorization"]).encode()
            )

        def log_message(self, *_):
            pass

    made = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    made.seen, made.statuses, made.judge, made.released = [], [], fair, threading.Event()
    made.picky = False
    made.endpoint = Endpoint(f"http://127.0.0.1:{made.server_port}/v1", "judge-1", "sesame", pause=0)
    threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
    yield made
    made.released.set()
    made.shutdown()
    made.server_close()


def test_a_judge_that_agrees_counts(server):
    result = judge_answers(ANSWERS, server.endpoint, RATINGS)
    assert (result.counts, result.kappa, result.order_consistency, result.length_biased) == (
        True,
        1,
        1,
        False,
    )
    assert result.win_rates == pytest.approx({"x": 2 / 3, "y": 1 / 3})
    assert server.seen == [("/v1/chat/completions", "Bearer sesame")] * 24


def test_a_judge_may_refuse_a_temperature_and_answer_in_parts(server):
    server.picky = True
    server.judge = lambda a, b: [{"type": "thinking", "text": "tie\n"}, {"type": "text", "text": fair(a, b)}]
    assert judge_answers(ANSWERS, server.endpoint, RATINGS).kappa == 1
    assert len(server.seen) == 1 + 24


def test_scores_are_withheld_without_agreement(server):
    theirs = ["tie", "y", "y", *WINNERS[3:]]
    disagreeing = [replace(rating, winner=winner) for rating, winner in zip(RATINGS, theirs, strict=True)]
    for ratings in ([], RATINGS[6:] * 3, disagreeing):
        result = judge_answers(ANSWERS, server.endpoint, ratings)
        assert (result.counts, result.win_rates) == (False, None)
    assert result.kappa == pytest.approx(cohen_kappa_score(WINNERS, theirs))


def test_biases_show(server):
    server.judge = lambda a, b: "A"
    result = judge_answers(ANSWERS, server.endpoint, RATINGS)
    assert (result.order_consistency, result.kappa, result.counts) == (0, 0, False)
    server.judge = lambda a, b: "A" if len(a) > len(b) else "B"
    result = judge_answers(ANSWERS, server.endpoint)
    assert (result.longer_wins, result.length_biased) == (1, True)
    server.judge = lambda a, b: "A person walked."
    assert judge_answers(ANSWERS, server.endpoint).unreadable == 12


@pytest.mark.parametrize(
    ("judge", "model"),
    [
        ("gpt-4o", "o3-mini"),
        ("meta/Meta-Llama-3", "ft_llama2"),
        ("org/SmolLM2-135M", "smollm3"),
        ("x", None),
        ("deepseek-chat", "us.deepseek.r1-v1:0"),
        ("command-r", "cohere.command-r-v1"),
        ("phi-4", "microsoft.phi-3"),
        ("glm-4", "chatglm3-6b"),
    ],
)
def test_it_refuses_its_own_family(server, judge, model):
    with pytest.raises(AnalysisError, match="same model family"):
        judge_answers([replace(a, model=model) for a in ANSWERS], replace(server.endpoint, model=judge))
    assert not server.seen


def test_timeouts_and_busy_servers_are_retried(server):
    server.statuses = ["hang", 429, 503]
    assert "B" in replace(server.endpoint, timeout=1).ask("?")
    assert len(server.seen) == 4


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (302, 1), (500, 4)])
def test_failures_hide_the_key_and_follow_no_redirect(server, status, requests):
    server.statuses = [status] * 9
    with pytest.raises(AnalysisError, match=f"HTTP {status}") as caught:
        server.endpoint.ask("?")
    assert "sesame" not in f"{caught.value} {server.endpoint}"
    assert len(server.seen) == requests


def test_a_judge_that_breaks_off_does_not_count(server):
    server.statuses = [200] * 22 + [400]
    result = judge_answers(ANSWERS, server.endpoint, RATINGS)
    assert (result.pairs, result.kappa, result.counts) == (11, 1, False)


def test_from_the_command_line(server, tmp_path, capsys, monkeypatch):
    lines = [{"system": a.system, "id": a.id, "facts": a.facts, "text": a.text} for a in ANSWERS]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "r.csv").write_text("id,a,b,winner\n" + "".join(f"{r.id},x,y,{r.winner}\n" for r in RATINGS))
    monkeypatch.setenv("TRUESHIFT_JUDGE_KEY", "sesame\n")
    monkeypatch.chdir(tmp_path)
    words = f"score answers a.jsonl --judge-url {server.endpoint.url} --judge-model j --ratings r.csv".split()
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["judge"]["win_rates"]["x"] == pytest.approx(2 / 3)
    assert main(words) == 0
    assert "win rate" in capsys.readouterr().out
    assert server.seen[0][1] == "Bearer sesame"
