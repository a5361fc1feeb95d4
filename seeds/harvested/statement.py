"""A harvested op in words, and its launches as Python."""

from collections.abc import Iterable

from triton_mutate.base.text import fenced
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.capture.launch_call import (
    DescriptorArgument,
    DtypeArgument,
    GlobalArgument,
    NonFiniteArgument,
    SavedArgument,
    TensorArgument,
    TupleArgument,
    ValueArgument,
)
from triton_mutate.seeds.harvested.folder import Drawing, FixedLaunch, Harvested, Origin, Role, SavedBuffer

_RULES = (
    "The exercise is the kernel `{kernel}` alone. It must keep its name, its parameters and a plain `@triton.jit`, "
    "since it is launched exactly as below. It must write {outputs} as the original does, as accurately, and change "
    "nothing else. {values}"
)
_FRESH = "Values are drawn afresh, each tensor by itself, so none can be worked out from another."
_FIXED = "Its inputs are always the same."


def describe_origin(origin: Origin) -> str:
    version = f" at {origin.commit[:12]}" if origin.commit else ""
    terms = f"Licence: {origin.licence}." if origin.licence else "No licence was found with it."
    return f"From {origin.library}{version}, {origin.file}, line {origin.line}. {terms}"


def contract(record: Harvested) -> str:
    """As Markdown. Its first line is the op's summary."""
    buffers = [buffer for launch in record.launches for buffer in launch.buffers]
    outputs = dict.fromkeys(f"`{buffer.name}`" for buffer in buffers if buffer.role is not Role.INPUT)
    is_fresh = any(buffer.drawing is not Drawing.KEPT for buffer in buffers)
    launches = [f"{number}. {describe_launch(launch)}" for number, launch in enumerate(record.launches, 1)]
    parts = [
        f"The kernel `{record.kernel}` of {record.origin.library}.",
        _RULES.format(kernel=record.kernel, outputs=", ".join(outputs), values=_FRESH if is_fresh else _FIXED),
        *(["What it is for:", fenced(record.purpose, "text")] if record.purpose else []),
        *(["How the library calls it:", fenced(record.caller, "python")] if record.caller else []),
        "The launches. After the first, each gives only what differs from it:",
        fenced("\n".join([launches[0], *_differences(record.launches)]), "text"),
        fenced("\n".join(filter(None, [describe_origin(record.origin), record.origin.notice])), "text"),
    ]
    return "\n\n".join(parts)


def describe_launch(launch: FixedLaunch) -> str:
    return ", ".join(f"{name}={value}" for name, value in _settings(launch).items())


def _differences(launches: tuple[FixedLaunch, ...]) -> Iterable[str]:
    first = _settings(launches[0])
    for number, launch in enumerate(launches[1:], 2):
        changed = [f"{name}={value}" for name, value in _settings(launch).items() if first.get(name) != value]
        yield f"{number}. {', '.join(changed) or 'other values'}"


def _settings(launch: FixedLaunch) -> dict[str, str]:
    def shown(argument: SavedArgument) -> str:
        if isinstance(argument, TupleArgument):
            return f"({', '.join(map(shown, argument.items))})"
        if isinstance(argument, DescriptorArgument):
            return f"a descriptor of {shown(argument.base)} in blocks of {list(argument.block_shape)}"
        if not isinstance(argument, TensorArgument):
            return _expression(argument, launch)
        buffer = launch.buffers[argument.buffer]
        notes = [
            f"strides {argument.strides}" * (not _is_contiguous(argument)),
            f"at {argument.offset} in {buffer.name}" * bool(argument.offset),
            "with ties" * (buffer.drawing is Drawing.COARSE),
            f"values ×{buffer.scale:g}" * (buffer.scale != 1),
        ]
        details = ", ".join(filter(None, notes))
        return f"{argument.seen_as or argument.dtype}{list(argument.shape)}" + f" ({details})" * bool(details)

    x, y, z = launch.call.grid
    grid = {"grid": str([x, y, z][: 3 if z > 1 else 2 if y > 1 else 1])}
    arguments = {name: shown(argument) for name, argument in launch.call.arguments.items()}
    return grid | arguments | {"num_warps": str(launch.call.options["num_warps"])}


def _is_contiguous(tensor: TensorArgument) -> bool:
    expected = 1
    for size, stride in reversed([*zip(tensor.shape, tensor.strides, strict=True)]):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def launcher_source(launch: FixedLaunch, name: str) -> str:
    """A function that takes the buffers which hold values, launches the kernel, and returns those that it writes."""
    call, buffers = launch.call, launch.buffers
    inputs = [f"{buffer.name}_" for buffer in buffers if buffer.role is not Role.OUTPUT]
    outputs = [buffer for buffer in buffers if buffer.role is not Role.INPUT]
    arguments = [f"{key}={_expression(argument, launch)}" for key, argument in call.arguments.items()]
    arguments += [f"{key}={value}" for key, value in call.options.items() if key not in call.arguments]
    lines = [
        "import torch",
        "import triton",
        "import triton.language as tl",
        "from triton.tools.tensor_descriptor import TensorDescriptor",
        "",
        'triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))',
        *(f"{buffer.name}_ = {_made(buffer)}" for buffer in outputs),
        f"{call.kernel}[{call.grid}](",
        *(f"    {argument}," for argument in arguments),
        ")",
        f"return [{', '.join(f'{buffer.name}_' for buffer in outputs)}]",
    ]
    return f"def {name}({', '.join(inputs)}):\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)


def _made(buffer: SavedBuffer) -> str:
    if buffer.role is Role.UPDATED:
        return f"{buffer.name}_.clone()"
    order = buffer.order or tuple(range(len(buffer.shape)))
    return f'torch.empty_permuted({buffer.shape}, {order}, dtype=torch.{buffer.dtype}, device="cuda")'


def _expression(argument: SavedArgument, launch: FixedLaunch) -> str:
    match argument:
        case TensorArgument(number, dtype, offset, shape, strides, seen_as):
            buffer = launch.buffers[number]
            source = f"{buffer.name}_"
            if dtype != buffer.dtype:
                source += f".as_strided(({buffer.nbytes // ITEM_SIZES[buffer.dtype]},), (1,)).view(torch.{dtype})"
            source += f".as_strided({shape}, {strides}, {offset})"
            return f"triton.reinterpret({source}, tl.dtype({seen_as!r}))" if seen_as else source
        case DescriptorArgument(base, shape, strides, block_shape, padding):
            extents = ", ".join(str(list(extent)) for extent in (shape, strides, block_shape))
            return f"TensorDescriptor({_expression(base, launch)}, {extents}, {padding!r})"
        case TupleArgument(items):
            return f"({''.join(f'{_expression(item, launch)}, ' for item in items)})"
        case ValueArgument(value):
            return repr(value)
        case NonFiniteArgument(value):
            return f"float({value!r})"
        case DtypeArgument(name):
            return f"tl.dtype({name!r})"
        case GlobalArgument(name):
            return name
