"""The first phase: trains each configuration of the search once in every stage."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..analysis.store.record import RunRecord
from ..analysis.store.scoring import Scoring
from ..trainers.configuration import Configuration
from ..trainers.data.features import preparation_key
from ..trainers.data.stages import Stage
from ..trainers.errors import InputError
from .bundles import stage_bundle
from .checks import check_windows
from .dispatch import Dispatcher
from .material import partition_key
from .points import PATIENCE, listed_configurations
from .progress import say
from .pruning import Pruner
from .search import SCREENING, Search
from .tpe import Tpe
from .tracking.writer import Writer
from .training import Training


class Screening:
    def __init__(
        self, search: Search, writer: Writer, dispatcher: Dispatcher, number: int, salt: int
    ) -> None:
        self.search, self.writer, self.dispatcher = search, writer, dispatcher
        self.number, self.salt = number, salt
        self.scores = {
            name: search.score(name) for name in search.configurations if search.run(name, search.selecting)
        }
        self.seconds = search.seconds()
        self.pruner: Pruner | None = None
        self.tpe: Tpe | None = None
        self.asked: dict[str, str] = {}  # config hash -> TPE's proposal that waits for its score
        self.further = self._further()

    def run(self) -> None:
        search = self.search
        if search.config.search.prune == "asha":
            _ = self.dispatcher.pool  # Tune is imported only once Ray's switches are set
            self.pruner = Pruner(search.config.search)
            for name in self.scores:
                if run := search.run(name, search.selecting):
                    self.pruner.remember(
                        run.tags["run_key"], self.writer.study.source.history(run.run_id, "stopping_loss")
                    )

        def alike(name: str) -> tuple[str, str]:
            return preparation_key(search.configurations[name]), repr(
                partition_key(search.configurations[name])
            )

        for name in sorted(search.configurations, key=alike):  # so that each data set is prepared once
            self._begin(name)
        self.dispatcher.run("screening", [], self._refill)

    def _begin(self, name: str) -> None:
        missing, selecting = self.search.missing(name), self.search.selecting
        waits = self.pruner is not None and any(stage is selecting for stage in missing)
        for stage in [selecting] if waits else sorted(missing, key=lambda stage: stage is not selecting):
            self._add(name, stage)

    def _add(self, name: str, stage: Stage) -> None:
        search, pruner = self.search, self.pruner if stage is self.search.selecting else None
        bundle = stage_bundle(
            search.material, search.configurations[name], stage, SCREENING, self.number, self.salt
        )
        if pruner is None:
            self.dispatcher.add(Training(bundle, self.writer, self._finished))
            return
        self.dispatcher.add(
            Training(
                replace(bundle, rungs=pruner.rungs),
                self.writer,
                self._finished,
                lambda key, epoch: pruner.may_go_on(key, epoch.number, epoch.stopping_loss),
            )
        )

    def _finished(self, record: RunRecord, scorings: Mapping[str, Scoring], seconds: float) -> None:
        search, name = self.search, record.config_hash
        self.seconds += seconds
        if record.stage != search.selecting.name:
            return
        self.scores[name] = scorings[search.scored_on].measures()[search.measure] if scorings else None
        if self.tpe is not None and name in self.asked:
            self.tpe.tell(self.asked.pop(name), self.scores[name])
        if self.pruner is not None and scorings:
            for stage in search.stages:
                if stage is not search.selecting and search.run(name, stage) is None:
                    self._add(name, stage)

    def _refill(self) -> None:
        """Takes up a configuration only when a device is nearly free, so that it learns from all before."""
        while (
            self.search.room(self.seconds)
            and self.dispatcher.open_jobs <= self.dispatcher.pool.resources.slots()
        ):
            if (found := next(self.further, None)) is None:
                return
            self.search.configurations[found[0]] = found[1]
            self._begin(found[0])

    def _further(self) -> Iterator[tuple[str, Configuration]]:
        search = self.search
        if search.config.search.method != "tpe":
            listed = listed_configurations(search.config, search.material)
            yield from (found for found in listed if found[0] not in search.configurations)
            return
        self.tpe = Tpe(search.config, [(search.points[name], score) for name, score in self.scores.items()])
        stale = 0
        for proposal, point in self.tpe.proposals():
            if (stale := stale + 1) > PATIENCE:
                return
            try:
                configuration = search.config.configuration(point)
                check_windows(search.material, [configuration])
            except InputError as error:
                say(f"note: a proposed configuration is left out. {error}")
                self.tpe.tell(proposal, 0.0)
                continue
            name = search.material.config_hash(configuration)
            if name in search.configurations:
                self.tpe.tell(proposal, self.scores.get(name), failed=name not in self.scores)
                continue
            self.asked[name], stale = proposal, 0
            yield name, configuration
