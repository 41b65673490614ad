"""A stand-in for a second GPU: tensors that hold real numbers, and refuse to meet another device's."""

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

FAR = torch.device("meta")  # the only other device that every build of torch has


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        far = cls._make_wrapper_subclass(cls, numbers.shape, dtype=numbers.dtype, device=FAR, **layout)
        far.numbers = numbers
        return far

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class SecondDevice(TorchDispatchMode):
    """Inside it, tensors can be made on and moved to `FAR`."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _run(operation, args, kwargs):
    # A cache starts from torch.tensor([], device=...), which passes no dispatcher.
    args = tree_map_only(lambda leaf: type(leaf) is torch.Tensor and leaf.is_meta, _empty, args)
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    far = any(isinstance(tensor, Far) for tensor in tensors)
    if far and any(tensor.ndim and not isinstance(tensor, Far) for tensor in tensors):
        raise RuntimeError(f"{operation} was given tensors on two devices")
    if kwargs.get("device"):
        far, kwargs = kwargs["device"] == FAR, {**kwargs, "device": torch.device("cpu")}
    args, kwargs = tree_map_only(Far, lambda tensor: tensor.numbers, (args, kwargs))
    result = operation(*args, **kwargs)
    return tree_map_only(torch.Tensor, Far, result) if far else result


def _empty(tensor):
    return Far(torch.empty(0, dtype=tensor.dtype))


def move_far(*modules):
    """As a device map does: the weights move, and accelerate's hook brings each module its inputs."""
    for module in modules:
        for part in module.modules():
            for name, weight in part._parameters.items():
                part._parameters[name] = None if weight is None else Far(weight.detach())
        add_hook_to_module(module, AlignDevicesHook(FAR, skip_keys=["cache"]))
