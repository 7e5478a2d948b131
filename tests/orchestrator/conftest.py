from contextlib import contextmanager

import pytest

from trueshift.orchestrator.study import publish_report

_PUBLISHERS = ("study.phases", "study.ageing", "study.developing", "conformal")


@contextmanager
def _publishing(publish):
    with pytest.MonkeyPatch.context() as patch:
        for module in _PUBLISHERS:
            patch.setattr(f"trueshift.orchestrator.{module}.publish_report", publish)
        yield


@pytest.fixture(scope="module", autouse=True)
def drawing():
    """A report takes longer than a small study. So a study leaves none, except `with drawing():`."""
    with _publishing(lambda writer: None):
        yield lambda: _publishing(publish_report)
