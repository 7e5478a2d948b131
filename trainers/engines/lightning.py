"""Has Lightning train a `LightningModule`, on our batches and with our stopping set, checkpoints and seed."""

import logging
import math
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from ..configuration import Configuration
from ..errors import UserCodeError
from ..models import (
    Feed,
    Weights,
    autocast,
    modes_kept,
    numerics,
    own_module,
    size_lazy_layers,
    snapshot,
    training,
    unpack,
)
from ..patching import own_environment
from ..randomness import seed_everything, seeding_ignored
from ..task import Listener, Member, Task
from ..usercode import derives_from
from .parts import Batches
from .plain import Course, Fit, weights_hash

_OURS = "trueshift"  # stands for the path of a checkpoint, which is kept in the store
_TRIED_STEPS = 64  # an augmentation may change most batches alike, and leave the others
_NO_FILE = "A ModelCheckpoint writes no file here. Do not load one: trueshift restores the best epoch itself."


def fit_module(member: Member, device: str, listener: Listener) -> Fit:
    """Builds the member's module and trains it. Its steps get `(windows, labels)`."""
    task = member.task
    configuration = task.configuration
    with numerics(configuration.train.precision), training(configuration), _contained() as folder:
        feed = Feed.of(task, torch.device(device))
        course = Course(member, feed, listener)
        batches = Batches(task, feed, member.seed)
        module = own_module(configuration, task.values.shape[1], task.classes, member.seed)
        lightning = _library_of(module)
        bridge = _bridge(lightning, course, batches, module)
        trainer = _trainer(module, configuration, feed.device, folder, bridge)
        checkpoint = Path(folder, _OURS)
        checkpoint.touch()  # Lightning looks whether the file is there, before it asks the plugin for it
        try:
            with bridge.setting_up:
                trainer.fit(module, *bridge.loaders(), ckpt_path=checkpoint if course.saved else None)
        except FileNotFoundError as error:
            if str(error.filename) in bridge.unwritten:
                raise UserCodeError(_NO_FILE) from error
            raise
        except SystemExit as error:  # Lightning's answer to a signal, which is no fault of the model
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            if trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)
            raise
        bridge.keep_final_weights()
    return replace(course.fit(bridge.initial_weights), set_up=_has_setup(module))


def build_set_up(configuration: Configuration, channels: int, classes: int, seed: int) -> nn.Module:
    """The module as a training begins with it: with the layers that its `setup` makes."""
    module: Any = own_module(configuration, channels, classes, seed)
    if _has_setup(module):
        with training(configuration), _contained() as folder, seeding_ignored():
            module.trainer = _trainer(module, configuration, torch.device("cpu"), folder)
            # It may go on to ask for a training's data. If a layer is then lacking, loading names it.
            with suppress(Exception):
                module.setup("fit")
            module.configure_model()
            module.trainer = None
    size_lazy_layers(module, configuration, channels)
    return module


def prepares_outside_forward(task: Task) -> bool:
    """Whether its hooks or its step change the windows for `forward`, and always alike, unlike augmenting."""
    configuration = task.configuration
    module: Any = build_set_up(configuration, task.values.shape[1], task.classes, 0)
    given = next(Batches(task, Feed.of(task, torch.device("cpu")), 0).epoch(1))
    asked: list[Tensor] = []
    # The step ends at this forward, which gives nothing. A training shows what else is wrong with it.
    module.forward = lambda windows, *_, **__: asked.append(windows)
    with training(configuration), _contained() as folder, suppress(Exception):
        module.trainer = _trainer(module, configuration, torch.device("cpu"), folder)
        module.eval()
        for index in range(_TRIED_STEPS):
            batch = module.on_before_batch_transfer((given.windows.clone(), given.labels.clone()), 0)
            batch = module.on_after_batch_transfer(batch, 0)
            with suppress(Exception):
                module.training_step(batch, index)
    if not asked or not all(isinstance(one, Tensor) and torch.equal(one, asked[0]) for one in asked):
        return False
    # A step may pick some of the windows, or add others to them.
    rows = {row.numpy().tobytes() for row in given.windows}
    return rows.isdisjoint(row.detach().float().numpy().tobytes() for row in asked[0])


def _library_of(module: nn.Module) -> Any:
    older = derives_from(type(module), "pytorch_lightning", "LightningModule")
    return import_module("pytorch_lightning" if older else "lightning.pytorch")


def _has_setup(module: nn.Module) -> bool:
    base = _library_of(module).LightningModule
    return any(
        getattr(type(module), hook) is not getattr(base, hook) for hook in ("setup", "configure_model")
    )


def _trainer(
    module: nn.Module, configuration: Configuration, device: torch.device, folder: str, *bridge: Any
) -> Any:
    lightning = _library_of(module)
    spec = configuration.train
    environments = import_module(f"{lightning.__name__}.plugins.environments")
    loggers = import_module(f"{lightning.__name__}.loggers.logger")
    precision = [_mixed_precision(lightning, module, device)] if spec.precision == "bfloat16" else []
    return lightning.Trainer(
        accelerator=device.type,
        devices=[torch.cuda.current_device()] if device.type == "cuda" else 1,
        max_epochs=spec.max_epochs,
        gradient_clip_val=spec.clip,
        callbacks=list(bridge),
        # Under Slurm, Lightning would take the job's tasks for its own processes.
        plugins=[*bridge, environments.LightningEnvironment(), *precision],
        logger=loggers.DummyLogger(),  # it keeps nothing, but callbacks such as LearningRateMonitor need one
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        default_root_dir=folder,
    )


def _mixed_precision(lightning: Any, module: nn.Module, device: torch.device) -> Any:
    class Mixed(lightning.plugins.MixedPrecision):
        """It asks at each step, since `setup` may add a recurrent layer."""

        def autocast_context_manager(self) -> Any:
            return autocast("bfloat16", module, device)

    return Mixed("bf16-mixed", device.type)


class _Loader:
    def __init__(self, size: int, batches: Callable[[], Iterator[tuple[Tensor, Tensor]]]) -> None:
        self.size = size
        self.batches = batches

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return self.batches()


class _Hooks:
    """Feeds Lightning, ends each epoch of the course, and keeps checkpoints in the store.

    Averaged weights are what is judged, in the two ways in which callbacks hand them over: those that are
    swapped in for the validation (EMA), and those that the module is left with at the end (SWA).
    """

    def __init__(self, lightning: Any, course: Course, batches: Batches, module: nn.Module) -> None:
        self.lightning = lightning
        self.course = course
        self.batches = batches
        self.module = module
        self.setting_up = ExitStack()
        self.initial_weights = ""
        self.runs_to_the_end = False
        self.sizes: list[int] = []  # of this epoch's batches, which a hook may turn into anything
        self.losses: list[tuple[Tensor, int]] = []  # of those batches, each with its size
        self.lr = math.nan
        self.trained_weights = ""  # their hash, after this epoch's last step
        self.averaged: Weights | None = None  # what this epoch's validation saw in their place
        self.judged_weights = ""  # the hash of those that the last epoch was judged by
        self.monitored: dict[int, float] = {}  # by the place of each plateau scheduler
        self.unwritten: set[str] = set()  # where the user's callbacks meant to save checkpoints

    @property
    def best_model_path(self) -> str:
        """These hooks are the trainer's `checkpoint_callback`."""
        raise AttributeError(_NO_FILE)

    def loaders(self) -> tuple[_Loader, _Loader]:
        course = self.course
        size = course.spec.batch_size

        def train() -> Iterator[tuple[Tensor, Tensor]]:
            self.sizes = []
            for batch in self.batches.epoch(course.progress.epochs + 1):
                self.sizes.append(len(batch.labels))
                yield batch.windows, batch.labels

        def stopping() -> Iterator[tuple[Tensor, Tensor]]:
            for starts, labels in zip(course.starts.split(size), course.labels.split(size), strict=True):
                yield course.feed(starts), labels

        return _Loader(len(self.batches), train), _Loader(math.ceil(len(course.starts) / size), stopping)

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        """A callback's comes before the module's, which may make layers and set a seed for them."""
        task = self.course.member.task
        if not _has_setup(module):
            size_lazy_layers(module, task.configuration, task.values.shape[1])
        self.setting_up.enter_context(seeding_ignored())
        swa = self.lightning.callbacks.StochasticWeightAveraging
        if any(isinstance(callback, swa) for callback in trainer.callbacks):
            self.runs_to_the_end = True  # it hands its average over only after the last epoch
            self.course.spec = replace(self.course.spec, patience=self.course.spec.max_epochs)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        self._end_setup()

    def _end_setup(self) -> None:
        if not self.initial_weights:
            task = self.course.member.task
            self.setting_up.close()
            size_lazy_layers(self.module, task.configuration, task.values.shape[1])
            self.initial_weights = weights_hash(self.module.state_dict())

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if self.course.saved:  # Lightning steps a plateau scheduler only after the checkpoint of that epoch
            for place, value in unpack(self.course.saved.rest)[1].items():
                trainer.lr_scheduler_configs[place].scheduler.step(value)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        seed_everything(self.course.member.seed, self.course.progress.epochs + 1)
        self.losses = []
        self.averaged = None
        self.lr = float(trainer.optimizers[0].param_groups[0].get("lr", math.nan))

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if outputs and (loss := outputs.get("loss")) is not None:
            self.losses.append((loss.detach(), self.sizes[index]))
        if trainer.is_last_batch and trainer.enable_validation:
            self.trained_weights = weights_hash(module.state_dict())

    def on_validation_batch_start(self, trainer: Any, module: Any, batch: Any, index: int, *_: Any) -> None:
        if index == 0 and weights_hash(module.state_dict()) != self.trained_weights:
            self.averaged = snapshot(module.state_dict())

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        course = self.course
        if course.done:  # SWA adds an epoch, in which it only measures for the batch normalisation
            return
        windows = sum(size for _, size in self.losses)
        train_loss = float(sum(loss * size for loss, size in self.losses)) / windows if windows else None
        with modes_kept(module), _lent(module, self.averaged):
            course.end_epoch(module, train_loss, self.lr)
            self.judged_weights = weights_hash(module.state_dict())
        if course.done and (course.progress.outcome != "ok" or not self.runs_to_the_end):
            trainer.should_stop = True
        if not trainer.should_stop and course.wants_checkpoint:
            self.monitored = {
                place: float(trainer.callback_metrics[config.monitor])
                for place, config in enumerate(trainer.lr_scheduler_configs)
                if config.reduce_on_plateau
                and config.interval == "epoch"
                and config.monitor in trainer.callback_metrics
                and course.progress.epochs % config.frequency == 0
            }
            trainer.save_checkpoint(_OURS, weights_only=False)

    def keep_final_weights(self) -> None:
        """Weights that were put into the module after its last epoch are what its training was for."""
        progress = self.course.progress
        if progress.outcome != "diverged" and weights_hash(self.module.state_dict()) != self.judged_weights:
            self.course.best = snapshot(self.module.state_dict())
            progress.best_epoch = progress.epochs

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, **_: Any) -> None:
        if str(path) == _OURS:
            state = {key: value for key, value in checkpoint.items() if key != "hyper_parameters"}
            self.course.save({}, {}, (state, self.monitored))
        else:
            self.unwritten.add(str(path))

    def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
        assert self.course.saved is not None
        self._end_setup()  # the last moment at which the module has its initial weights
        return unpack(self.course.saved.rest)[0]

    def remove_checkpoint(self, path: Any) -> None:
        return None

    def teardown(self, *_: Any, **__: Any) -> None:
        return None


def _bridge(lightning: Any, course: Course, batches: Batches, module: nn.Module) -> Any:
    """The hooks as a callback and a plugin of whichever of Lightning's two packages the module is from."""

    class Bridge(_Hooks, lightning.callbacks.Checkpoint, lightning.plugins.CheckpointIO):
        """As a `Checkpoint`, it comes after the other callbacks and the module's `on_train_epoch_end`."""

    return Bridge(lightning, course, batches, module)


@contextmanager
def _lent(module: nn.Module, weights: Weights | None) -> Iterator[None]:
    """The module with these weights, if any. Afterwards it has its own again."""
    if weights is None:
        yield
        return
    trained = snapshot(module.state_dict())
    module.load_state_dict(weights)
    yield
    module.load_state_dict(trained)


@contextmanager
def _contained() -> Iterator[str]:
    """Lightning writes nothing beside the user's files, leaves no variable set, and prints no tips."""
    with ExitStack() as stack:
        stack.enter_context(own_environment({}))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="(pytorch_)?lightning")
        for name in ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield stack.enter_context(TemporaryDirectory())
