"""The simulated work of the training benchmarks, and the ways to do it that they compare."""

import copy
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from small_cnn import SmallCnn
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from trueshift.trainers.configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from trueshift.trainers.data.signals.windows import Windows, gather
from trueshift.trainers.recipes import Place, train_bundle
from trueshift.trainers.task import Listener, Member, Task
from trueshift.trainers.usercode import UserCode

CHANNELS, CLASSES, BATCH = 3, 8, 32


def simulated_task(
    hidden: int, length: int, steps: int, epochs: int, precision: str = "float32", cell: str = "lstm"
) -> Task:
    """Noisy waves whose frequency tells the class. Every run takes `epochs` of `steps` batches.

    The stopping set is an eighth of the training set's size, and the held-out set a quarter.
    """
    random, sizes = np.random.default_rng(0), [steps * BATCH, steps * BATCH // 8, steps * BATCH // 4]
    labels = random.integers(CLASSES, size=sum(sizes))
    phases = random.uniform(0, 2 * np.pi, (len(labels), 1, CHANNELS))
    waves = np.sin(phases + 0.1 * (1 + labels[:, None, None]) * np.arange(length)[:, None])
    values = (waves + 0.5 * random.standard_normal(waves.shape)).reshape(-1, CHANNELS).astype(np.float32)
    every = Windows(np.arange(len(labels)) * length, labels)
    train, stopping, heldout = (every[part] for part in np.split(np.arange(len(every)), np.cumsum(sizes[:2])))
    configuration = Configuration(
        window=WindowSpec(length, length),
        model=ModelSpec(cell, {"hidden": hidden}),
        train=TrainSpec(lr=0.001, batch_size=BATCH, max_epochs=epochs, patience=epochs, precision=precision),
    )
    return Task(configuration, values, CLASSES, train, stopping, {"heldout": heldout.starts})


def with_small_cnn(task: Task) -> Task:
    model = ModelSpec("small_cnn.SmallCnn", code=UserCode.find("small_cnn.SmallCnn", Path(__file__).parent))
    return replace(task, configuration=replace(task.configuration, model=model))


def folds_of(task: Task, people: int) -> list[Task]:
    """A task for each of some people of uneven sizes, which trains on the windows of all the others."""
    sizes = np.random.default_rng(0).uniform(0.5, 1.5, people)
    person = np.searchsorted(np.cumsum(sizes) / sizes.sum(), np.arange(len(task.train)) / len(task.train))
    return [replace(task, train=task.train[np.flatnonzero(person != left)]) for left in range(people)]


class Network(nn.Module):
    def __init__(self, cell: str, hidden: int) -> None:
        super().__init__()
        self.cell = (nn.LSTM if cell == "lstm" else nn.GRU)(CHANNELS, hidden, batch_first=True)
        self.head = nn.Linear(hidden, CLASSES)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.cell(windows)[0][:, -1])


class OneAtATime:
    """The baselines. They use none of trueshift's trainer, and get their windows ready-made on the device.

    Tuned: denormals flushed, fused Adam, batches by indexing. Otherwise: the defaults and a DataLoader.
    """

    def __init__(self, task: Task, device: str, tuned: bool, start: dict[str, Tensor] | None = None) -> None:
        def windows(starts: np.ndarray) -> Tensor:
            copies = gather(task.values, starts, task.configuration.window.length)
            return torch.tensor((copies - task.normalisation[0]) / task.normalisation[1], device=device)

        self.configuration, self.device, self.tuned, self.start = task.configuration, device, tuned, start
        self.train = windows(task.train.starts), torch.tensor(task.train.labels, device=device)
        self.stopping = windows(task.stopping.starts), torch.tensor(task.stopping.labels, device=device)
        self.heldout = windows(task.scored["heldout"])

    def __call__(self, seeds: Sequence[int]) -> list[Tensor]:
        torch.set_flush_denormal(self.tuned)
        torch.backends.cudnn.allow_tf32 = self.configuration.train.precision != "float32"
        try:
            return [self._run(seed) for seed in seeds]
        finally:
            torch.set_flush_denormal(False)

    def _run(self, seed: int) -> Tensor:
        torch.manual_seed(seed)
        spec, model = self.configuration.train, self.configuration.model
        network = SmallCnn(CHANNELS, CLASSES) if model.code else Network(model.name, model.params["hidden"])
        network.to(self.device)
        if self.start is not None:
            network.load_state_dict(self.start)
        optimiser = torch.optim.Adam(network.parameters(), spec.lr, fused=self.tuned or None)
        best_loss, best = float("inf"), network.state_dict()
        for _ in range(spec.max_epochs):
            network.train()
            for windows, labels in self._batches():
                optimiser.zero_grad()
                cross_entropy(network(windows), labels).backward()
                optimiser.step()
            loss = cross_entropy(self._logits(network, self.stopping[0]), self.stopping[1]).item()
            if loss < best_loss:
                best_loss, best = loss, copy.deepcopy(network.state_dict())
        network.load_state_dict(best)
        return self._logits(network, self.heldout).argmax(dim=1).cpu()

    def _batches(self) -> Iterable[Sequence[Tensor]]:
        if not self.tuned:
            return DataLoader(TensorDataset(*self.train), BATCH, shuffle=True)
        order = torch.randperm(len(self.train[0]), device=self.device)
        return ([part[batch] for part in self.train] for batch in order.split(BATCH))

    @torch.no_grad()
    def _logits(self, network: Network, windows: Tensor) -> Tensor:
        network.eval()
        return torch.cat([network(piece) for piece in windows.split(256)])


class Notes(Listener):
    def note(self, text: str) -> None:
        print(f"note: {text}")


def with_trueshift(members: Sequence[Member], device: str, engine: str = "auto") -> str:
    """Trains and scores the members, and names the engines that did it."""
    results = [result for _, result in train_bundle(members, Place(device, engine), Notes())]
    if [result.epochs for result in results] != [one.task.configuration.train.max_epochs for one in members]:
        raise RuntimeError("A run stopped early, so the two sides did not do the same work.")
    return ", ".join(sorted({result.engine for result in results}))


def members_of(tasks: Sequence[Task], repeats: int) -> list[Member]:
    return [Member(f"{n}/{seed}", seed, task) for n, task in enumerate(tasks) for seed in range(repeats)]


def seconds_of(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
