"""From a frame to the trainers' inputs, without the orchestrator."""

from trueshift.trainers.configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples, examples_of
from trueshift.trainers.data.signals.features import prepare
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.data.splits.design import design_stages
from trueshift.trainers.data.splits.partition import partition
from trueshift.trainers.recipes import trainer_for
from trueshift.trainers.task import Origins, Task


def samples_of(frame, axes=(), channels=("x", "y", "z")):
    return Samples.of(read_table(DataSpec(channels=tuple(channels)), axes, frame))


def small(model="lstm", length=8, **train):
    model = ModelSpec(model) if isinstance(model, str) else model
    settings = TrainSpec(**{"lr": 0.03, "batch_size": 32, "max_epochs": 5, **train})
    return Configuration(window=WindowSpec(length, 4), model=model, train=settings)


def sides_of(samples, sequences, fold, configuration):
    return partition(
        examples_of(samples, sequences, configuration.window), fold, trainer_for(configuration).stops_on
    )


def task_of(frame, configuration, stage=-1):
    design = design_stages(samples_of(frame))
    sequences = prepare(design.samples, configuration)
    sides = sides_of(design.samples, sequences, design.stages[stage], configuration)
    starts = {name: data.windows.starts for name, data in sides.scored.items()}
    classes = len(design.stages[stage].trained)
    origins = Origins(sequences.bounds, sequences.recording, design.samples.recordings)
    windows = (sides.train, sides.stopping, starts)
    return Task(
        configuration, sequences.values, classes, *windows, channels=sequences.channels, origins=origins
    ), sides
