"""The first phase: trains each configuration of the search in every stage."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...analysis.measures import ERRORS
from ...analysis.store import RunRecord, Scoring, describe_configuration, describe_groups
from ...trainers import Configuration, InputError
from ...trainers.data.signals import preparation_key
from ...trainers.data.splits import Fold
from ..cluster import Dispatcher, Training, bundled
from ..console import say
from ..planning import Plan, check_windows, declare
from ..search import PATIENCE, Pruner, Search, Searcher, open_searcher
from ..tracking import Writer
from ..work import PlannedRun, partition_key, plan_runs

_LEADERS = 10


class Screening:
    """Declares the plan, and trains what its search lacks."""

    def __init__(self, plan: Plan, writer: Writer, dispatcher: Dispatcher) -> None:
        self.search = search = plan.search
        self.dataset = plan.outline.dataset
        self.writer = writer
        self.dispatcher = dispatcher
        self.number = declare(writer, plan.screening)
        self.salt = plan.screening.salt
        writer.board.begin(plan.screening, plan.screening_runs() + plan.repeat_runs())
        self.scores = {name: search.scores(name) for name in search.configurations}
        self.merits = {  # of those that are done in the stage that selects; None if pruned
            name: merit
            for name, scores in self.scores.items()
            if (merit := search.merit(scores)) is not None or search.pruned(name)
        }
        self.seconds = search.seconds()
        self.pruner: Pruner | None = None
        self.searcher: Searcher | None = None
        self.asked: dict[str, int] = {}  # config hash -> the searcher's proposal that waits for its score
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
        models = {configuration.model.name for configuration in search.configurations.values()}
        self.dispatcher.too_large_is_lost = False
        self.dispatcher.run("first scores", [], self._refill, alike=len(models) < 2)
        self.dispatcher.too_large_is_lost = True

    def _begin(self, name: str) -> None:
        selecting = self.search.selecting
        missing = sorted(self.search.missing(name), key=lambda slot: slot[0] is not selecting)
        waits = self.pruner is not None and self.search.run(name, selecting) is None
        for stage, repeat in missing[:1] if waits else missing:
            self._add(name, stage, repeat)

    def _add(self, name: str, stage: Fold, repeat: int | None) -> None:
        runs = plan_runs(
            self.dataset,
            self.search.configurations[name],
            stage,
            self.search.role(stage),
            self.number,
            self.salt,
            None if repeat is None else {repeat: None},
        )
        may_be_pruned = stage is self.search.selecting and repeat is None
        self.unsent[self.pruner if may_be_pruned else None] += runs

    def _send(self) -> None:
        """On GPUs, runs that differ only in their stage or learning rate train in one bundle."""
        while self.unsent:
            pruner, runs = self.unsent.popitem()
            for bundle, alone in bundled(runs, self.dispatcher.executor.resources, singly=True):
                self.dispatcher.add(Training(bundle, self.writer, self._finished, pruner), alone)

    def _finished(self, record: RunRecord, scorings: Mapping[str, Scoring], seconds: float) -> None:
        search = self.search
        name = record.config_hash
        self.seconds += seconds
        if record.split != search.selecting.split:
            return
        scores = self.scores.setdefault(name, [])
        if scorings:
            scores.append(scorings[search.scored_on].measures()[search.measure])
        if (merit := search.merit(scores)) is not None or not scorings:
            self.merits[name] = merit
            if self.searcher is not None and name in self.asked:
                self.searcher.tell(self.asked.pop(name), merit)
        if self.pruner is not None and scorings and record.repeat is None:
            for stage, repeat in search.missing(name):
                if stage is not search.selecting or repeat is not None:
                    self._add(name, stage, repeat)
            self._send()

    def _refill(self) -> None:
        """Takes up a configuration only when a device is nearly free, so that it learns from all before."""
        while (
            self.search.room(self.seconds)
            and self.dispatcher.open_jobs <= self.dispatcher.executor.resources.slots()
        ):
            if (proposed := next(self.further, None)) is None:
                return
            name, configuration = proposed
            self.search.configurations[name] = configuration
            self._begin(name)
            self._send()

    def _further(self) -> Iterator[tuple[str, Configuration] | None]:
        """None while the searcher waits for results."""
        search = self.search
        if not search.config.search.adaptive:
            for name, configuration in search.space:
                if name not in search.configurations:
                    yield name, configuration
            return
        known = [(search.points[name], merit) for name, merit in self.merits.items()]
        self.searcher = open_searcher(search.config, known)
        stale = 0
        while (stale := stale + 1) <= PATIENCE:
            if (asked := self.searcher.ask()) is None:
                stale = 0
                yield None
                continue
            proposal, point = asked
            try:
                configuration = search.space.at(point)
                check_windows(self.dataset, [configuration], search.stages)
            except InputError as error:
                say(f"note: a proposed configuration is left out. {error}")
                worst = self._worst_merit()
                self.searcher.tell(proposal, worst, failed=worst is None)
                continue
            name = self.dataset.config_hash(configuration)
            if name in search.configurations:
                self.searcher.tell(proposal, self.merits.get(name), failed=name not in self.merits)
                continue
            self.asked[name] = proposal
            stale = 0
            yield name, configuration

    def _worst_merit(self) -> float | None:
        """A score is never below 0. An error has no worst value but those seen so far."""
        if self.search.measure not in ERRORS:
            return 0.0
        return min((merit for merit in self.merits.values() if merit is not None), default=None)


def show_leaderboard(search: Search) -> None:
    """The best configurations of a search, by the scores that chose among them and no others."""
    if len(search.configurations) < 2:
        return
    repeats = search.config.search.repeats
    tail = "95%" if search.measure in ERRORS else "5%"
    by = (
        f"the {tail} quantile of {search.measure} over {repeats} trainings" if repeats > 1 else search.measure
    )
    groups = describe_groups(search.choice(ranked=False).groups)
    say(f"The best of {len(search.configurations)} configurations, by {by} on {groups}:")
    for place, (name, merit) in enumerate(list(search.ranking().items())[:_LEADERS], 1):
        scores = search.scores(name)
        run = search.run(name, search.selecting)
        spread = f" ({min(scores):.3f} to {max(scores):.3f})" if repeats > 1 else ""
        described = describe_configuration(name, run.hyperparameters if run else {}, search.config.space)
        say(f"{place:4}  {abs(merit):.3f}{spread}  {described}")
