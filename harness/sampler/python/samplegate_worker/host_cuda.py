"""Makes a torch with no GPU take `device="cuda"`, for the executor to run kernels on its tensors.

They stay in the host's memory, and torch's own operators run on the CPU. Only kernels go to the executor.
"""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from . import executor, host_generator
from .storages import notes, poison

Tensor = torch.Tensor
CUDA = torch.device("cuda", 0)
UNWRITTEN = {torch.empty, torch.empty_like, torch.empty_strided, Tensor.new_empty, Tensor.new_empty_strided}


def install() -> None:
    if not _mode.is_on:
        _mode.is_on = True
        # More threads would sum in another order, and take the other sampler's core.
        torch.set_num_threads(1)
        _describe_card()
        host_generator.install()
        # Inductor would write kernels for a card that torch's own operators are not on.
        torch.compile = lambda model=None, **_: (lambda function: function) if model is None else model
        _mode.__enter__()


def on_device(array: Any) -> Any:
    """A device tensor on the memory of this NumPy array, as a card's view of pinned memory is."""
    tensor = torch.from_numpy(array)
    notes(tensor).on_device = True
    return tensor


def _is_cuda(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _moved(tensor: Any, to_device: bool, *given: Any, **named: Any) -> Any:
    named["copy"] = named.get("copy", False) or to_device != notes(tensor).on_device
    moved = tensor.to(*given, **named)
    notes(moved).on_device = to_device
    return moved


def _to(tensor: Any, *given: Any, device: Any = None, **named: Any) -> Any:
    if given and isinstance(given[0], Tensor):
        return _moved(tensor, notes(given[0]).on_device, *given, **named)
    if given and not isinstance(given[0], torch.dtype):
        device, given = given[0], given[1:]
    to_device = notes(tensor).on_device if device is None else _is_cuda(device)
    return _moved(tensor, to_device, "cpu", *given, **named)


def _pinned(tensor: Any, *_: Any) -> Any:
    pinned = tensor if notes(tensor).pinned else tensor.clone()
    notes(pinned).pinned = True
    return pinned


_ANSWERS: dict[Any, Callable[..., Any]] = {
    Tensor.device.__get__: lambda tensor: CUDA if notes(tensor).on_device else tensor.device,
    Tensor.is_cuda.__get__: lambda tensor: notes(tensor).on_device,
    Tensor.is_cpu.__get__: lambda tensor: not notes(tensor).on_device,
    Tensor.get_device: lambda tensor: 0 if notes(tensor).on_device else -1,
    Tensor.is_pinned: lambda tensor, *_: notes(tensor).pinned,
    Tensor.pin_memory: _pinned,
    Tensor.to: _to,
    Tensor.cuda: lambda tensor, *_, **__: _moved(tensor, True, "cpu"),
    Tensor.cpu: lambda tensor, **_: _moved(tensor, False, "cpu"),
    Tensor.record_stream: lambda *_: None,
}


def _is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided


def _any_on_device(values: Any) -> bool:
    return any(
        _any_on_device(value)
        if isinstance(value, list | tuple)
        else _is_dense(value) and notes(value).on_device
        for value in values
    )


def _top_k(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, **named: Any) -> Any:
    """Unsorted, CUDA returns ids in order, those tied with the k-th last. The CPU may sort them anyway."""
    if sorted or named or not notes(input).on_device or k == 0:
        return torch.topk(input, k, dim, largest, sorted, **named)
    values, ids = (part.narrow(dim, 0, k) for part in input.sort(dim=dim, descending=largest, stable=True))
    is_tied = values == values.narrow(dim, k - 1, 1)
    order = (ids + is_tied * input.shape[dim]).argsort(dim=dim)
    return torch.return_types.topk((values.gather(dim, order), ids.gather(dim, order)))


class _Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    is_on = False

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named = dict(named or {})
        if answer := _ANSWERS.get(function):
            return answer(*given, **named)
        device, pinned = named.get("device"), named.pop("pin_memory", False)
        to_device = device is not None and _is_cuda(device)
        if to_device:
            named["device"] = "cpu"
        result = (_top_k if function in (torch.topk, Tensor.topk) else function)(*given, **named)
        inputs = (*given, *named.values())
        for output in result if isinstance(result, tuple | list) else (result,):
            if not isinstance(output, Tensor):
                break
            if any(output is one for one in inputs):
                # `torch.as_tensor` would have had to copy.
                return result if device is None else _moved(output, to_device, "cpu")
            if _is_dense(output):
                made = notes(output)
                made.on_device |= _any_on_device(inputs) if device is None else to_device
                made.pinned |= pinned
        if function in UNWRITTEN and notes(result).on_device:
            poison(result)
        return result


_mode = _Mode()


@contextlib.contextmanager
def _nothing(*_: Any, **__: Any) -> Iterator[None]:
    yield


class _Stream:
    """Every launch ends before the next begins, so all streams are one."""

    cuda_stream, device, device_index = 0, CUDA, 0

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    synchronize = wait_stream = __init__


def _describe_card() -> None:
    card = executor.shared().card
    stream = _Stream()

    def properties(device: Any = None) -> Any:
        return SimpleNamespace(
            name=card.name,
            major=card.major,
            minor=card.minor,
            multi_processor_count=card.multiprocessors,
            max_threads_per_multi_processor=card.threads_per_multiprocessor,
            shared_memory_per_block=48 << 10,
            shared_memory_per_block_optin=card.shared_per_block,
            shared_memory_per_multiprocessor=card.shared_per_multiprocessor,
            warp_size=32,
        )

    def always(value: Any) -> Callable[..., Any]:
        return lambda *_, **__: value

    vars(torch.cuda).update(
        is_available=always(True),
        device_count=always(1),
        current_device=always(0),
        set_device=always(None),
        device=_nothing,
        get_device_name=always(card.name),
        get_device_capability=always((card.major, card.minor)),
        get_device_properties=properties,
        current_stream=always(stream),
        default_stream=always(stream),
        Stream=_Stream,
        stream=_nothing,
        is_current_stream_capturing=always(False),
        synchronize=always(None),
        empty_cache=always(None),
        init=always(None),
        is_initialized=always(True),
        MemPool=always(None),
        use_mem_pool=_nothing,
    )
    torch._C._cuda_getCurrentRawStream = always(0)
    if hasattr(torch, "accelerator"):
        vars(torch.accelerator).update(
            current_device_index=always(0), synchronize=always(None), empty_cache=always(None)
        )
