"""A GPU made of torch's fake tensors, which have a device, a shape and a type, and no values.

Tensors on the CPU stay real, so that a step can read and write its files. What it fetches from the GPU is made up.
"""

from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from graphlib import TopologicalSorter
from types import SimpleNamespace
from unittest import mock

import torch
from torch import nn
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_CARD = {
    "_lazy_init": None,
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "set_device": None,
    "get_device_name": "fake",
    "get_device_capability": (9, 0),
    "get_arch_list": ["sm_90"],
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "manual_seed": None,
    "manual_seed_all": None,
    "empty_cache": None,
    "reset_peak_memory_stats": None,
    "max_memory_allocated": 2 * 10**9,
    "get_device_properties": SimpleNamespace(name="fake", total_memory=80 * 10**9),
}


def _as_fake(x):
    return x if isinstance(x, FakeTensor) else torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)


def _made_up(fake):
    """Return a real tensor in place of a fake one that has reached the CPU."""
    if not fake.is_cpu:
        return fake
    return (torch.rand if fake.is_floating_point() else torch.ones)(fake.shape, dtype=fake.dtype)


class _OnlyTheGpuIsFake(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.fake, self.operations = FakeTensorMode(allow_fallback_kernels=False), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves, name = tree_leaves((args, kwargs)), operation.overloadpacket.__name__
        if not any(isinstance(x, FakeTensor) or (isinstance(x, torch.device) and x.type == "cuda") for x in leaves):
            return operation(*args, **kwargs)
        self.operations.add(name)
        if name in ("_local_scalar_dense", "item", "is_nonzero"):
            return 0.5 if args[0].is_floating_point() else True
        if name == "_fused_sgd_":  # which has no fake form
            assert all(x.is_cuda for x in leaves if isinstance(x, torch.Tensor))
            return None
        if name == "copy_" and not isinstance(args[0], FakeTensor):
            return args[0]
        with self.fake:
            args, kwargs = tree_map_only(torch.Tensor, _as_fake, (args, kwargs))
            result = operation(*args, **kwargs)
        return tree_map_only(FakeTensor, _made_up, result)


def _like(original, values):
    """Return `values`, as a parameter if the original is one."""
    is_parameter = isinstance(original, nn.Parameter)
    return nn.Parameter(values.detach(), original.requires_grad) if is_parameter else values


@torch.no_grad()
def _convert(module, function, recurse=True):
    """Do what `Module.to` does, by replacing the tensors. A real one cannot become a fake one in place."""
    for tensors in (kind for layer in module.modules() for kind in (layer._parameters, layer._buffers)):
        for name, old in tensors.items():
            if old is not None and (new := function(old)) is not old:
                tensors[name] = _like(old, new)
    return module


@torch.no_grad()
def _backward(outputs, gradients, keep_graph, create_graph, inputs, *_, accumulate_grad, **__):
    """Run torch's backward nodes in order. Its own engine would ask the driver for a stream."""
    arrived = defaultdict(dict)

    def send(node, slot, gradient):
        if node is not None and gradient is not None:
            wanted = node._input_metadata[slot]
            gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
            arrived[node][slot] = arrived[node].get(slot, 0) + gradient

    for output, gradient in zip(outputs, gradients, strict=True):
        send(output.grad_fn, output.output_nr, gradient)
    later, waiting = {}, list(arrived)
    while waiting:
        if (node := waiting.pop()) not in later:
            later[node] = [after for after, _ in node.next_functions if after is not None]
            waiting += later[node]
    for node in reversed(list(TopologicalSorter(later).static_order())):
        given = [arrived[node].get(slot) for slot in range(len(node._input_metadata))]
        if not hasattr(node, "variable"):
            results = node(*given)
            for edge, result in zip(node.next_functions, results if type(results) is tuple else [results], strict=True):
                send(*edge, result)
        elif accumulate_grad:
            node.variable.grad = given[0]
    return tuple(arrived[edge.node][edge.output_nr] for edge in map(torch.autograd.graph.get_gradient_edge, inputs))


@contextmanager
def fake_gpu(free_bytes=2**36):
    """Give torch one fake GPU, and yield the names of the operations that run on it."""
    with ExitStack() as stack:
        for name, value in (_CARD | {"mem_get_info": (free_bytes, free_bytes)}).items():
            stack.enter_context(mock.patch.object(torch.cuda, name, lambda *_, value=value, **__: value))
        for owner, name, replacement in (
            (torch.cuda, "device", lambda _: nullcontext()),
            (torch.Tensor, "pin_memory", lambda self: self),
            (torch.autograd, "_engine_run_backward", _backward),
            (nn.Module, "_apply", _convert),
            (FakeTensor, "tolist", lambda self: self.cpu().tolist()),
            (FakeTensor, "__deepcopy__", lambda self, _: _like(self, self.detach().clone())),
            (FakeTensor, "__reduce_ex__", lambda self, protocol: self.cpu().__reduce_ex__(protocol)),
            (fake_tensor, "init_gpu_context", lambda _: None),
        ):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        stack.callback(torch._C._set_only_lift_cpu_tensors, torch._C._only_lift_cpu_tensors())
        torch._C._set_only_lift_cpu_tensors(True)
        torch._C._ensureCUDADeviceGuardSet()
        yield stack.enter_context(_OnlyTheGpuIsFake()).operations
