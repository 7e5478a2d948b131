import signal

import pytest

from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.process import signals_deferred, stop_if_asked, stopping_on


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_signal_during_garbage_collection_is_not_lost():
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with stopping_on(signal.SIGTERM):
        Garbage()
        with pytest.raises(KeyboardInterrupt):
            stop_if_asked()
    stop_if_asked()  # the next command starts afresh


@pytest.mark.parametrize(("signals", "finished"), [(1, True), (2, False)])
def test_a_deferred_step_ends_first_unless_asked_twice(signals, finished):
    steps = []
    with pytest.raises(KeyboardInterrupt), stopping_on(signal.SIGTERM), signals_deferred():
        for _ in range(signals):
            signal.raise_signal(signal.SIGTERM)
        steps.append("last")
    assert bool(steps) == finished


@pytest.mark.parametrize("error", [AttributeError, ConfigError])
def test_an_interrupt_that_a_library_turns_into_an_error_is_still_an_interrupt(cli, monkeypatch, error):
    def cleans_up_badly(*_):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise error("half made")

    monkeypatch.setattr("trueshift.orchestrator.commands.run.composed", cleans_up_badly)
    code, _, message = cli("run")
    assert (code, "interrupted." in message, "half made" in message) == (130, True, error is ConfigError)
