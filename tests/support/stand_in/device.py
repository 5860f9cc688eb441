"""A stand-in accelerator with the name $STAND_IN. Its memory and its kernels are the CPU's.

Tensors are plain `torch.Tensor`s, so `.data`, deepcopy and double backward are torch's own, and
backward runs on a device thread. As on CUDA, mixing devices raises, `.numpy()` raises, and the
device has its own random stream. `STATE.refuse_float64` imitates MPS. `STATE.syncs` counts the
host's waits by kind. It rests on torch's private API, and lasts as long as the process.
"""

import os
import re
import warnings
from collections import Counter
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

C, aten, NAME = torch._C, torch.ops.aten, os.environ["STAND_IN"]
IS_CUDA = NAME == "cuda"
STATE = SimpleNamespace(refuse_float64=False, syncs=Counter(), on_sync=None, rng=C.Generator())
_GENERATORS, _CPU = {}, C.DispatchKeySet(C.DispatchKey.CPU)
_METADATA = {"view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_SCALARS = {"fill_", "masked_fill_", "index_fill_", "where", *_INDEXING}  # and pointwise ones
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "bincount"}
_WAITING |= {"_linalg_eigh", "_linalg_svd", "linalg_eig", "unique_consecutive", "unique_dim"}


class DeviceAssert(BaseException):
    """What CUDA makes of an index or a probability that is out of range. Nothing may catch it."""


class _Module(backend_registration._DummyBackendModule):
    manual_seed_all = staticmethod(STATE.rng.manual_seed)
    get_rng_state = staticmethod(lambda device=None: STATE.rng.get_state())
    set_rng_state = staticmethod(lambda state, device=None: STATE.rng.set_state(state))
    get_amp_supported_dtype = staticmethod(lambda: [torch.float16, torch.bfloat16])
    device = staticmethod(lambda device: torch.device("cpu"))  # a context that changes nothing


if IS_CUDA:
    C._ensureCUDADeviceGuardSet()
# As "cuda" too, since autograd then asks for no stream.
backend_registration._setup_privateuseone_for_python_backend(
    "unused" if IS_CUDA else NAME, _Module()
)
DEVICE = torch.device(NAME, 0)


class _AnyGenerator(type(C.Generator)):
    def __instancecheck__(cls, value):
        return isinstance(value, C.Generator)


class Generator(C.Generator, metaclass=_AnyGenerator):
    """A backend in Python cannot make generators, so a CPU's is marked as the device's."""

    def __new__(cls, device="cpu"):
        made = super().__new__(cls, "cpu")
        if torch.device(device).type == NAME:
            _GENERATORS[made._cdata] = made
        return made


def _is_ours(x):
    return isinstance(x, torch.Tensor) and x.device.type == NAME


def _to_host(x):
    if not _is_ours(x):
        return torch.device("cpu") if isinstance(x, torch.device) else x
    host = getattr(x.untyped_storage(), "host", None) or torch.UntypedStorage(0, device="cpu")
    return torch.empty(0, dtype=x.dtype, device="cpu").set_(
        host, x.storage_offset(), x.shape, x.stride()
    )


def _storage(memory):
    storage = C._construct_storage_from_data_pointer(memory.data_ptr(), DEVICE, memory.nbytes())
    storage.host, storage.clone = memory, lambda: _storage(memory.clone())
    storage.cpu = memory.clone  # torch's own would ask the device for an allocator
    return storage


def _point(tensor, host):
    where = _storage(host.untyped_storage()), host.storage_offset(), host.shape, host.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, *where)


def _blank(dtype):
    if not IS_CUDA:
        return C._acc.create_empty_tensor((0,), dtype)
    where = {"dtype": dtype, "size": (0,), "stride": (1,), "storage_offset": 0}
    storage = _storage(torch.UntypedStorage(0, device="cpu"))
    return C._construct_CUDA_Tensor_From_Storage_And_Metadata(where, storage)


def _to_device(x):
    if not isinstance(x, torch.Tensor):
        return x
    if STATE.refuse_float64 and x.dtype == torch.float64:
        raise TypeError(f"Cannot convert a {NAME} Tensor to float64 dtype, as on MPS")
    return _point(_blank(x.dtype), x)


def _sync(kind):
    STATE.syncs[kind] += 1
    if STATE.on_sync:
        STATE.on_sync(kind)


def _check(op, name, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    if name == "copy_":
        if _is_ours(args[0]) != _is_ours(args[1]):
            _sync("upload" if _is_ours(args[0]) else "download")
        return
    if any(isinstance(g, C.Generator) and g._cdata not in _GENERATORS for g in leaves):
        raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'")
    free = list(filter(torch.is_tensor, args[1])) if name in _INDEXING else []
    if name in _WAITING or any(i.dtype == torch.bool and _is_ours(i) for i in free):
        _sync("item" if name == "_local_scalar_dense" else name)
    takes_scalars = torch.Tag.pointwise in op.tags or name in _SCALARS or "_foreach" in name
    written = [kwargs.get("out"), args[0] if name.endswith("_") or free else None]
    for t in (t for t in leaves if torch.is_tensor(t) and not _is_ours(t)):
        if any(t is i for i in free):
            _sync("upload")
        elif t.ndim or not takes_scalars or any(t is w for w in written):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")


def _kernel(op, *args, **kwargs):
    name = op._schema.name.removeprefix("aten::")
    if name in _METADATA or name == "set_":
        return op.redispatch(_CPU, *args, **kwargs)
    _check(op, name, args, kwargs)
    pairs = {id(x): (x, _to_host(x)) for x in tree_leaves((args, kwargs))}
    hosted, named = tree_map(lambda x: pairs[id(x)][1], (args, kwargs))
    draws = torch.Tag.nondeterministic_seeded in op.tags
    if draws:
        cpu_state = torch.get_rng_state()
        torch.set_rng_state(STATE.rng.get_state())
    has_number = any(type(x) in (bool, int) for x in args[:2]) and name.startswith(("bitw", "__"))
    try:
        result = (op.overloadpacket if has_number else op)(*hosted, **named)
    except (IndexError, RuntimeError) as error:
        if re.search("out of (bounds|range)|between 0 and 1|probability tensor", str(error)):
            raise DeviceAssert(f"{op}: {error}") from error
        raise
    if draws:
        STATE.rng.set_state(torch.get_rng_state())
        torch.set_rng_state(cpu_state)
    for x, host in pairs.values():  # an out= argument may have been resized
        if _is_ours(x) and (x.shape, x.stride()) != (host.shape, host.stride()):
            _point(x, host)
    given = {id(host): x for x, host in pairs.values() if torch.is_tensor(x)}
    return tree_map(lambda r: given[id(r)] if id(r) in given else _to_device(r), result)


torch.Generator = Generator
torch.serialization.register_package(
    1, lambda _: None, lambda memory, where: _storage(memory) if where.startswith(NAME) else None
)
_LIBRARY = torch.library.Library("aten", "IMPL")
_has = C._dispatch_has_kernel_for_dispatch_key
for _full in (n for n in C._dispatch_get_all_op_names() if n.startswith("aten::")):
    _name, _, _overload = _full.removeprefix("aten::").partition(".")
    _wanted = _has(_full, "CPU") or _name.startswith(("copy_", "convolution", "_foreach"))
    if _wanted and not _has(_full, "CompositeImplicitAutograd") and _name != "_fused_sdp_choice":
        _op = getattr(getattr(aten, _name), _overload or "default")
        with warnings.catch_warnings(action="ignore"):  # that it replaces CUDA's
            _LIBRARY.impl(_op, partial(_kernel, _op), "CUDA" if IS_CUDA else "PrivateUse1")
