"""The first phase: trains each configuration of the search once in every stage."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...analysis.store import RunRecord, Scoring
from ...trainers import Configuration, InputError
from ...trainers.data.signals import preparation_key
from ...trainers.data.splits import Fold
from ..cluster import Dispatcher, Training, bundled
from ..console import say
from ..planning import Plan, check_windows, declare
from ..search import PATIENCE, Pruner, Tpe
from ..tracking import Writer
from ..work import PlannedRun, partition_key, plan_runs


class Screening:
    """Declares the plan, and trains what its search lacks."""

    def __init__(self, plan: Plan, writer: Writer, dispatcher: Dispatcher) -> None:
        self.search = search = plan.search
        self.dataset, self.writer, self.dispatcher = plan.outline.dataset, writer, dispatcher
        self.number, self.salt = declare(writer, plan.declaration), plan.declaration.salt
        writer.board.begin(plan.declaration, plan.screening_runs() + plan.repeat_runs())
        self.scores = {
            name: search.score(name) for name in search.configurations if search.run(name, search.selecting)
        }
        self.seconds = search.seconds()
        self.pruner: Pruner | None = None
        self.tpe: Tpe | None = None
        self.asked: dict[str, int] = {}  # config hash -> TPE's proposal that waits for its score
        self.further = self._further()
        self.unsent: defaultdict[Pruner | None, list[PlannedRun]] = defaultdict(list)

    def run(self) -> None:
        search = self.search
        if search.config.search.prune == "asha":
            self.pruner = Pruner(search.config.search)
            for name in self.scores:
                if run := search.run(name, search.selecting):
                    self.pruner.remember(
                        run.run_key, self.writer.study.source.history(run.run_id, "stopping_loss")
                    )

        def alike(name: str) -> tuple[str, str]:
            return preparation_key(search.configurations[name]), partition_key(search.configurations[name])

        for name in sorted(search.configurations, key=alike):  # so that each data set is prepared once
            self._begin(name)
        self._send()
        self.dispatcher.run("screening", [], self._refill)

    def _begin(self, name: str) -> None:
        missing, selecting = self.search.missing(name), self.search.selecting
        waits = self.pruner is not None and any(stage is selecting for stage in missing)
        for stage in [selecting] if waits else sorted(missing, key=lambda stage: stage is not selecting):
            self._add(name, stage)

    def _add(self, name: str, stage: Fold) -> None:
        runs = plan_runs(
            self.dataset,
            self.search.configurations[name],
            stage,
            self.search.role(stage),
            self.number,
            self.salt,
        )
        self.unsent[self.pruner if stage is self.search.selecting else None] += runs

    def _send(self) -> None:
        """On GPUs, runs that differ only in their stage or learning rate train in one bundle."""
        while self.unsent:
            pruner, runs = self.unsent.popitem()
            for bundle, alone in bundled(runs, self.dispatcher.executor.resources, singly=True):
                self.dispatcher.add(Training(bundle, self.writer, self._finished, pruner), alone)

    def _finished(self, record: RunRecord, scorings: Mapping[str, Scoring], seconds: float) -> None:
        search, name = self.search, record.config_hash
        self.seconds += seconds
        if record.split != search.selecting.split:
            return
        self.scores[name] = scorings[search.scored_on].measures()[search.measure] if scorings else None
        if self.tpe is not None and name in self.asked:
            self.tpe.tell(self.asked.pop(name), self.scores[name])
        if self.pruner is not None and scorings:
            for stage in search.stages:
                if stage is not search.selecting and search.run(name, stage) is None:
                    self._add(name, stage)
            self._send()

    def _refill(self) -> None:
        """Takes up a configuration only when a device is nearly free, so that it learns from all before."""
        while (
            self.search.room(self.seconds)
            and self.dispatcher.open_jobs <= self.dispatcher.executor.resources.slots()
        ):
            if (found := next(self.further, None)) is None:
                return
            self.search.configurations[found[0]] = found[1]
            self._begin(found[0])
            self._send()

    def _further(self) -> Iterator[tuple[str, Configuration]]:
        search = self.search
        if search.config.search.method != "tpe":
            yield from (found for found in search.space if found[0] not in search.configurations)
            return
        self.tpe = Tpe(search.config, [(search.points[name], score) for name, score in self.scores.items()])
        stale = 0
        while (stale := stale + 1) <= PATIENCE:
            proposal, point = self.tpe.ask()
            try:
                configuration = search.space.at(point)
                check_windows(self.dataset, [configuration], search.stages)
            except InputError as error:
                say(f"note: a proposed configuration is left out. {error}")
                self.tpe.tell(proposal, 0.0)
                continue
            name = self.dataset.config_hash(configuration)
            if name in search.configurations:
                self.tpe.tell(proposal, self.scores.get(name), failed=name not in self.scores)
                continue
            self.asked[name], stale = proposal, 0
            yield name, configuration
