"""A pretend `cuda` device for a CPU build of torch: real arithmetic, with CUDA's rules about devices.

A tensor is "on the card" if its storage is marked. `with pretend_cuda():` takes the product's
`device.type == "cuda"` branches, and raises where a card would: mixed devices, `.numpy()`, a value read
back or a host copy inside a capture, a recurrent layer's backward pass after `eval()`.
It knows nothing of cuDNN's arithmetic, streams, speed or real memory.
"""

import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import MagicMock, patch

import torch
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA, aten, Generator = torch.device("cuda", 0), torch.ops.aten, torch.Generator
marked, capture, autocasts = weakref.WeakSet(), [], []
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)
SYNCING = (aten.nonzero.default, aten.masked_select.default, aten._unique2.default)


def storage(tensor):
    with torch._C.DisableTorchFunction():
        while is_functorch_wrapped_tensor(tensor):
            tensor = get_unwrapped(tensor)
        return tensor.untyped_storage()


def on_card(tensor):
    return storage(tensor) in marked


def is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


class Rules(TorchDispatchMode):
    making = None  # True or False while a call names a device

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        given = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        card = any(map(on_card, given))
        if card and op is not aten.copy_.default:
            checked = [args[0], *(args[2:3] if op in INDEXING else ())] if op in INDEXING else given
            # Scratch tensors that C++ composites and autograd make from nothing have no known device.
            if any(
                one.dim() and one.numel() and not on_card(one) and storage(one) not in unknown
                for one in checked
            ):
                raise RuntimeError(f"Expected all tensors to be on the same device, cuda:0 and cpu ({op})")
        result = op(*args, **kwargs or {})
        made = [one for one in tree_leaves(result) if isinstance(one, torch.Tensor)]
        if capture and given:
            assert made and op not in SYNCING, f"{op} reads back during a capture"
            assert all(on_card(one) or storage(one) in unknown for one in given), (
                f"{op}: host tensor in a capture"
            )
        if capture and not op.is_view:
            capture[-1].calls.append((partial(op, *args, **kwargs or {}), made))
        for one in made:
            if any(storage(one) is storage(old) for old in given):
                if (op is aten.lift_fresh.default and Rules.making) or (card and storage(one) in unknown):
                    marked.add(storage(one))
            elif card if Rules.making is None else Rules.making:
                marked.add(storage(one))
            elif Rules.making is None and all(storage(old) in unknown for old in given):
                unknown.add(storage(one))
        return result


unknown = weakref.WeakSet()
FACTORIES = {torch.zeros, torch.ones, torch.empty, torch.full, torch.rand, torch.randn, torch.arange,
             torch.tensor, torch.eye, torch.randperm, torch.randint, torch.linspace}  # fmt: skip


@contextmanager
def making(card):
    before, Rules.making = Rules.making, card
    try:
        yield
    finally:
        Rules.making = before


class Calls(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__" and func.__self__ is torch._C.TensorBase.device and on_card(args[0]):
            return CUDA
        if name in ("numpy", "__array__") and on_card(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name == "pin_memory":
            assert not on_card(args[0])
            return args[0].clone()
        if name == "tolist" and capture:
            raise AssertionError("tolist reads back during a capture")
        if name in ("to", "cpu", "cuda") and isinstance(args[0], torch.Tensor):
            rest = [*args[1:], *(value for key, value in kwargs.items() if key in ("device", "dtype"))]
            places = [one for one in rest if isinstance(one, str | torch.device | torch.Tensor)]
            if name == "to" and not places:
                return func(*args, **kwargs)
            card = name == "cuda" or any(
                on_card(p) if isinstance(p, torch.Tensor) else is_cuda(p) for p in places
            )
            dtype = next((one.dtype for one in rest if isinstance(one, torch.Tensor)), None)
            dtype = next((one for one in rest if isinstance(one, torch.dtype)), dtype or args[0].dtype)
            with making(card):
                return args[0].to(dtype=dtype, copy=kwargs.get("copy", False) or card != on_card(args[0]))
        if name in ("lstm", "gru") and on_card(args[0]):
            autocasts.append(bool(autocast_depth))
            result = func(*args, **kwargs)
            if not args[6] and result[0].requires_grad:
                result[0].register_hook(_no_backward)
            return result
        if func is torch._C._nn._parse_to:
            return func(*args, **kwargs)
        if kwargs.get("device") is not None or func in FACTORIES:
            card = is_cuda(kwargs.pop("device", None))
            with making(card):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _no_backward(_):
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


class Graph:
    def __init__(self):
        self.calls = []

    def replay(self):
        for call, places in self.calls:
            with making(True):
                values = tree_leaves(call())
            for place, value in zip(places, values, strict=True):
                place.copy_(value)


@contextmanager
def capturing(graph, **_):
    capture.append(graph)
    try:
        yield
    finally:
        capture.pop()


class CardGenerator(Generator):
    device = CUDA


autocast_depth = []


class Autocast(torch.autocast):
    """Counts CUDA's autocast, and leaves the arithmetic in float32."""

    def __init__(self, device_type, dtype=None, enabled=True, **more):
        self.card = device_type == "cuda" and enabled
        super().__init__("cpu", dtype, enabled and device_type != "cuda", **more)

    def __enter__(self):
        autocast_depth.extend([1] * self.card)
        return super().__enter__()

    def __exit__(self, *error):
        del autocast_depth[: self.card]
        return super().__exit__(*error)


@contextmanager
def pretend_cuda(free=8 << 30):
    import torch._dynamo

    nothing = lambda *_, **__: None  # noqa: E731
    stubs = {
        "is_available": lambda: True, "device_count": lambda: 1, "current_device": lambda: 0,
        "mem_get_info": lambda *_: (free, free), "empty_cache": nothing, "synchronize": nothing,
        "set_device": nothing, "Stream": MagicMock, "current_stream": MagicMock, "graph_pool_handle": nothing,
        "stream": lambda _: nullcontext(), "device": lambda _: nullcontext(), "CUDAGraph": Graph,
        "graph": capturing, "default_generators": (torch.default_generator,),
        "get_device_capability": lambda *_: (9, 0), "get_device_name": lambda *_: "pretend",
        "get_rng_state_all": list, "set_rng_state_all": nothing, "is_bf16_supported": lambda *_: True,
    }  # fmt: skip
    with ExitStack() as stack:
        for name, stub in stubs.items():
            stack.enter_context(patch.object(torch.cuda, name, stub))
        made = lambda device="cpu": CardGenerator() if is_cuda(device) else Generator()  # noqa: E731
        stack.enter_context(patch.object(torch, "Generator", made))
        stack.enter_context(patch.object(torch, "autocast", Autocast))
        stack.enter_context(patch.object(torch.backends.mkldnn, "is_available", lambda: False))
        stack.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
        torch._C._set_mkldnn_enabled(False)
        stack.enter_context(Calls())
        stack.enter_context(Rules())
        yield
