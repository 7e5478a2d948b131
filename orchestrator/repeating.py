"""The candidate's ensembles, and its rotation through the groups."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..analysis.store.declaration import Declaration
from ..analysis.store.record import RunRecord
from ..analysis.store.scoring import Scoring
from ..analysis.store.source import StoredRun
from ..trainers.configuration import Configuration
from ..trainers.data.stages import Stage, structural_stage
from ..trainers.wording import listed
from .bundles import Bundle, stage_bundle
from .cluster.resources import Resources
from .config.sections import ProtocolSpec
from .dispatch import Dispatcher
from .ensembles import REPEAT, certain_to_fail
from .errors import ConfigError
from .material import Material
from .progress import say
from .tracking.writer import Writer
from .training import Training

ROTATION = "rotation"
_BUNDLES_PER_SLOT = 3  # so that none idles for long at the end
_LARGEST_BUNDLE = 64


def rotated_stages(protocol: ProtocolSpec, material: Material) -> Iterator[Stage]:
    """Each group of each rotated axis, held out alone. One that shares under two classes is passed over."""
    samples = material.samples
    for axis in protocol.rotate:
        if len(samples.groups(axis)) < 2:
            raise ConfigError(
                f"protocol.rotate names {axis}, but the data have {listed(samples.groups(axis))} of it."
            )
        stages = (
            structural_stage(samples, {axis: (group,)}, {}, protocol.seed) for group in samples.groups(axis)
        )
        yield from (
            stage.scored_like(material.design.stages[-1]) for stage in stages if len(stage.present) > 1
        )


def rotation_bundles(
    protocol: ProtocolSpec, material: Material, candidate: Configuration, number: int, salt: int
) -> Iterator[Bundle]:
    seeds = dict.fromkeys(range(protocol.rotate_repeats))
    for stage in rotated_stages(protocol, material):
        ((axis, (group,)),) = stage.held_out.items()
        bundle = stage_bundle(material, candidate, stage, ROTATION, number, salt, seeds)
        yield replace(bundle, tags={"rotated_axis": axis, "rotated_group": group})


class Repeats:
    """What the store lacks of a declaration's ensembles and rotations."""

    def __init__(
        self,
        protocol: ProtocolSpec,
        material: Material,
        candidate: Configuration,
        declaration: Declaration,
        number: int,
        stored: Mapping[str, StoredRun],
    ) -> None:
        self.protocol, self.declaration = protocol, declaration
        self.rules = {stage.name: stage.rule for stage in declaration.structural if stage.rule}
        self.scores = {
            key: stored[key].metrics.get(self.rules[ensemble.stage].measure, 0.0)
            for ensemble in declaration.ensembles
            for key in ensemble.run_keys
            if key in stored
        }
        bundles = []
        for ensemble in declaration.ensembles:
            if not self._stops(ensemble.stage):
                stage, seeds = material.design.stage(ensemble.stage), dict(enumerate(ensemble.seeds))
                bundles.append(
                    stage_bundle(material, candidate, stage, REPEAT, number, 0, seeds, ensemble.attempt)
                )
        bundles += rotation_bundles(protocol, material, candidate, number, declaration.salt)
        self.bundles = [one.of([r for r in one.records if r.run_key not in stored]) for one in bundles]

    def __len__(self) -> int:
        return sum(len(bundle.records) for bundle in self.bundles)

    def run(self, writer: Writer, dispatcher: Dispatcher) -> None:
        def finished(record: RunRecord, scorings: Mapping[str, Scoring], seconds: float) -> None:
            ensemble = self.declaration.ensemble(record.stage)
            if record.role != REPEAT or ensemble is None:
                return
            self.scores[record.run_key] = scorings["heldout"].measures()[self.rules[record.stage].measure]
            if self._stops(record.stage) and (
                rest := [key for key in ensemble.run_keys if key not in self.scores]
            ):
                say(
                    f"note: {record.stage} is certain to fail, and stops. "
                    "protocol.stop_early=false finishes it."
                )
                dispatcher.cancel(rest)

        if len(self):
            resources = dispatcher.pool.resources
            for bundle in self._cut(resources):
                dispatcher.add(Training(bundle, writer, finished), alone=self._fill_a_gpu(resources))
            dispatcher.run("repeats", [])

    def _stops(self, stage: str) -> bool:
        ensemble = self.declaration.ensemble(stage)
        assert ensemble is not None
        return self.protocol.stop_early and certain_to_fail(ensemble, self.rules[stage], self.scores)

    def _fill_a_gpu(self, resources: Resources) -> bool:
        """Members that take their steps together gain from one large bundle to a card."""
        candidate = self.bundles[0].configuration
        batched = resources.spec.engine != "plain" and candidate.train.precision != "bfloat16"
        return bool(resources.gpus) and batched and candidate.model.is_fusable

    def _cut(self, resources: Resources) -> Iterator[Bundle]:
        slots = resources.slots(self.bundles[0].configuration.model.is_network)
        parts = resources.gpus if self._fill_a_gpu(resources) else slots * _BUNDLES_PER_SLOT
        size = min(_LARGEST_BUNDLE, math.ceil(len(self) / parts))
        for bundle in self.bundles:
            pieces = math.ceil(len(bundle.records) / size)
            for piece in range(pieces):
                start, end = (len(bundle.records) * edge // pieces for edge in (piece, piece + 1))
                yield bundle.of(list(bundle.records[start:end]))
