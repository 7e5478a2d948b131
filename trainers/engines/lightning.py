"""Has Lightning train a `LightningModule`, on our batches and with our stopping set, checkpoints and seed."""

import logging
import math
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ..models import Feed, build_network, numerics, seed_everything, training, unpack
from ..task import Listener, Member
from ..usercode import derives_from
from .parts import Batches
from .plain import Course, Fit, weights_hash

_OURS = "trueshift"  # stands for the path of a checkpoint, which is kept in the store


class _Loader:
    def __init__(self, size: int, batches: Callable[[], Iterator[tuple[Tensor, Tensor]]]) -> None:
        self.size, self.batches = size, batches

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return self.batches()


def fit_module(member: Member, feed: Feed, listener: Listener) -> Fit:
    """Builds the member's module and trains it. Its steps get `(windows, labels)`."""
    task, spec = member.task, member.task.configuration.train
    with numerics(spec.precision), training(task.configuration), _contained() as folder:
        course, batches = Course(member, feed, listener), Batches(task, feed, member.seed)
        module = build_network(task.configuration, task.values.shape[1], task.classes, member.seed)
        initial = weights_hash(module.state_dict())
        older = derives_from(type(module), "pytorch_lightning", "LightningModule")
        lightning: Any = import_module("pytorch_lightning" if older else "lightning.pytorch")
        environments: Any = import_module(f"{lightning.__name__}.plugins.environments")

        def train() -> Iterator[tuple[Tensor, Tensor]]:
            yield from (batch[:2] for batch in batches.epoch(course.progress.epochs + 1))

        def stopping() -> Iterator[tuple[Tensor, Tensor]]:
            for rows in torch.arange(len(course.starts), device=feed.device).split(spec.batch_size):
                yield feed(course.starts[rows]), course.labels[rows]

        bridge = _bridge(lightning, course)
        trainer = lightning.Trainer(
            accelerator=feed.device.type,
            devices=1,
            precision="bf16-mixed" if spec.precision == "bfloat16" else "32-true",
            max_epochs=spec.max_epochs,
            gradient_clip_val=spec.clip,
            callbacks=[bridge],
            # Under Slurm, Lightning would take the job's tasks for its own processes.
            plugins=[bridge, environments.LightningEnvironment()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            default_root_dir=folder,
        )
        loaders = (_Loader(len(batches), train), _Loader(-(-len(course.starts) // spec.batch_size), stopping))
        saved = Path(folder, _OURS)
        saved.touch()  # Lightning looks whether the file is there, before it asks the plugin for it
        try:
            trainer.fit(module, *loaders, ckpt_path=saved if course.saved else None)
        except SystemExit as error:  # Lightning's answer to a signal, which is no fault of the model
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            if trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)
            raise
    return course.fit(initial)


def _bridge(lightning: Any, course: Course) -> Any:
    """The callback that ends each epoch, and the plugin that keeps checkpoints in the store."""

    class Bridge(lightning.callbacks.Checkpoint, lightning.plugins.CheckpointIO):
        """As a `Checkpoint`, it comes after the module's own `on_train_epoch_end`."""

        monitored: dict[int, float]

        def on_train_start(self, trainer: Any, module: Any) -> None:
            # Lightning steps a plateau scheduler only after the checkpoint of that epoch.
            for place, value in unpack(course.saved.rest)[1].items() if course.saved else ():
                trainer.lr_scheduler_configs[place].scheduler.step(value)

        def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
            seed_everything(course.member.seed, course.progress.epochs + 1)
            self.total, self.windows = 0.0, 0
            self.lr = float(trainer.optimizers[0].param_groups[0].get("lr", math.nan))

        def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, *_: Any) -> None:
            if outputs and (loss := outputs.get("loss")) is not None:
                self.total, self.windows = (
                    self.total + loss.detach() * len(batch[1]),
                    self.windows + len(batch[1]),
                )

        def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
            modes = {part: part.training for part in module.modules()}
            course.end_epoch(module, float(self.total) / self.windows if self.windows else None, self.lr)
            for part, mode in modes.items():
                part.training = mode
            trainer.should_stop |= course.done
            if not trainer.should_stop and course.wants_checkpoint:
                self.monitored = {
                    place: float(trainer.callback_metrics[one.monitor])
                    for place, one in enumerate(trainer.lr_scheduler_configs)
                    if one.reduce_on_plateau
                    and one.interval == "epoch"
                    and one.monitor in trainer.callback_metrics
                    and course.progress.epochs % one.frequency == 0
                }
                trainer.save_checkpoint(_OURS, weights_only=False)

        def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, **_: Any) -> None:
            if str(path) == _OURS:
                state = {key: value for key, value in checkpoint.items() if key != "hyper_parameters"}
                course.save({}, {}, (state, self.monitored))

        def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
            assert course.saved is not None
            return unpack(course.saved.rest)[0]

        def remove_checkpoint(self, path: Any) -> None:
            return None

        def teardown(self, *_: Any, **__: Any) -> None:
            return None

    return Bridge()


@contextmanager
def _contained() -> Iterator[str]:
    """Lightning writes nothing beside the user's files, leaves no variable set, and prints no tips."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="(pytorch_)?lightning")
        for name in ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield stack.enter_context(TemporaryDirectory())
