"""Tunes a trained network on a support set, for a fixed number of steps: there is nothing to stop on."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from ..configuration import PARTS, Part
from ..errors import InputError
from ..models import Feed, FrozenNetwork, logits_of, numerics, tensor, training, well_shaped
from ..randomness import seed_everything
from ..task import Member


def tune(model: FrozenNetwork, member: Member) -> None:
    """Changes the model's network as `train.adapt` says. The member's task holds the support."""
    configuration = member.task.configuration
    part = configuration.train.adapt
    assert part is not None
    seed_everything(member.seed, 0)
    with numerics("float32"), training(configuration):
        if part.code is None:
            _take_steps(model, member, part)
            return
        with part.code.blamed():
            part.code.load()(model.network, member.task.window_set(member.task.train), **part.params)


def _take_steps(model: FrozenNetwork, member: Member, part: Part) -> None:
    task = member.task
    settings = {**PARTS["adapt"][part.name], **part.params}
    network = model.network.eval()  # so few windows would spoil the statistics of a batch normalisation
    feed = Feed.of(task, model.device)
    starts = tensor(task.train.starts, model.device)
    lessons = tensor(task.lessons(task.train), model.device)
    network.requires_grad_(False)
    tuned = _last_layer(network, feed(starts[:1])) if part.name == "head" else network
    optimiser = torch.optim.Adam(tuned.requires_grad_().parameters(), settings["lr"])
    for _ in range(int(settings["steps"])):
        rows = torch.randperm(len(starts))[: task.batch_size]
        windows = feed(starts[rows])
        outputs = well_shaped(network(windows), windows, task.configuration, task.classes)
        optimiser.zero_grad()
        _loss(logits_of(outputs) if model.gives_probabilities else outputs, lessons[rows], lessons).backward()
        optimiser.step()


def _loss(outputs: Tensor, lessons: Tensor, of_support: Tensor) -> Tensor:
    if lessons.is_floating_point():
        return mse_loss(outputs[:, 0], lessons)
    # That the support lacks a class is no sign that the person never has it.
    shown = of_support.unique()
    return cross_entropy(outputs[:, shown], torch.searchsorted(shown, lessons))


def _last_layer(network: nn.Module, windows: Tensor) -> nn.Module:
    """The last that a window passes on its way to the answer, of those that have weights and do not only
    normalise. None of the network's weights may ask for a gradient yet."""
    passed: list[nn.Module] = []
    layers = (layer for layer in network.modules() if list(layer.parameters(recurse=False)))
    hooks = [layer.register_forward_pre_hook(lambda layer, _: passed.append(layer)) for layer in layers]
    with torch.no_grad():
        network(windows)
    for hook in hooks:
        hook.remove()
    for layer in reversed(passed):
        if "Norm" not in type(layer).__name__:
            layer.requires_grad_()
            if network(windows).requires_grad:
                return layer
            layer.requires_grad_(False)
    raise InputError("train.adapt=head finds no layer with weights in the model. Take train.adapt=all.")
