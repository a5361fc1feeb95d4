"""Runs the real `torch.compile` on tensors that only pass for CUDA ones, so that Inductor's kernels are launched.

torch cannot trace gradients for a device that it was not built for. So dynamo and Inductor see the CPU tensors that
these are, with Triton as the CPU's backend, while the traced code is told that they are on the GPU.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from triton_mutate.base import package
from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import CUDA, CudaTensors, constant, names_cuda

_INDUCTOR = {
    "cpu_backend": "triton",
    "disable_padding_cpu": False,  # so strides are padded, as on a GPU
    "fx_graph_cache": False,
    # These time kernels, or need CUDA itself.
    **dict.fromkeys(["max_autotune", "max_autotune_gemm", "max_autotune_pointwise", "shape_padding"], False),
    **dict.fromkeys(["coordinate_descent_tuning", "benchmark_fusion", "triton.cudagraphs", "cpp_wrapper"], False),
}
_EAGER_BACKENDS = ("eager", "aot_eager")
_OURS = tuple(f"{package.folder_of(name)}/" for name in ("live", "capture"))


class _CannotCompile(Exception):
    pass


class Compiling:
    """Its `compile` stands in for `torch.compile`. `note` is told of all that runs eagerly instead."""

    def __init__(self, real: Callable[..., Any], tensors: CudaTensors, note: Callable[[str], None]) -> None:
        self._real, self._tensors, self._note = real, tensors, note
        self._run_backward = torch.autograd._engine_run_backward  # before the stand-in for CUDA wraps it
        self._is_ready = False

    def compile(self, model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(self.compile, **options)
        backend = options.get("backend") or "inductor"
        if options.get("disable") or backend != "inductor":
            if not options.get("disable") and backend not in _EAGER_BACKENDS:
                self._note(f"torch.compile's backend {getattr(backend, '__name__', backend)}: the code ran eagerly")
            return model
        if not self._is_ready:
            self._is_ready = True
            _fit_stand_ins()
            self._patch_frames()
            self._patch_inductor()
            _patch_devices()
        return self._real(model, **options)

    def _on_host(self, value: Any) -> bool:
        """A host tensor with no axes is a scalar, which CUDA's ops take too."""
        with torch_api.no_function_modes():
            return (
                type(value) in (torch.Tensor, torch.nn.Parameter)
                and value.dim() > 0
                and not self._tensors.is_on_gpu(value)
            )

    def _patch_frames(self) -> None:
        from unittest import mock

        from torch._dynamo import convert_frame, eval_frame
        from torch._dynamo.types import ConvertFrameReturn, FrameAction, FrameExecStrategy
        from torch._dynamo.variables.torch_function import SymbolicTorchFunctionState as State

        convert, start = convert_frame.CatchErrorsWrapper.__call__, State.__init__
        eagerly = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)  # with all that the frame calls

        def convert_or_skip(wrapper: Any, frame: Any, *args: Any) -> Any:
            code = frame.f_code
            if code.co_filename.startswith(_OURS) or "/triton/runtime/" in code.co_filename:
                return ConvertFrameReturn(frame_exec_strategy=eagerly)
            try:
                if torch.is_autocast_enabled("cuda"):
                    raise _CannotCompile("it runs under autocast")
                if any(map(self._on_host, frame.f_locals.values())):
                    raise _CannotCompile("it takes CPU tensors")
                with mock.patch.object(torch.autograd, "_engine_run_backward", self._run_backward):
                    return convert(wrapper, frame, *args)
            except Exception as error:
                if not torch._dynamo.trace_rules.check(code):
                    self._note(f"torch.compile of `{code.co_name}`, which ran eagerly: {_reason(error)}")
                return ConvertFrameReturn(frame_exec_strategy=eagerly, apply_to_code=type(error) is not _CannotCompile)

        def start_without_ours(state: Any, modes: Any, *args: Any, **kwargs: Any) -> None:
            start(state, modes, *args, **kwargs)
            for index in reversed([index for index, mode in enumerate(modes) if isinstance(mode, CudaTensors)]):
                del state.mode_stack[index]

        convert_frame.CatchErrorsWrapper.__call__ = convert_or_skip  # type: ignore[method-assign, assignment]
        # With `fullgraph`, dynamo would raise because no frame was compiled.
        vars(eval_frame)["set_fullgraph_compiled_frame_count"] = constant(1)
        State.__init__ = start_without_ours  # type: ignore[method-assign, assignment]

    def _patch_inductor(self) -> None:
        from torch._inductor import compile_fx
        from torch._inductor.graph import GraphLowering

        compile_graph, load = torch._TorchCompileInductorWrapper.__call__, GraphLowering.compile_to_module
        compile_part = compile_fx.fx_codegen_and_compile

        def compile_for_gpu(wrapper: Any, graph: Any, inputs: Any, **options: Any) -> Any:
            if any(map(self._on_host, inputs)):
                raise _CannotCompile("it takes CPU tensors")
            for node in graph.graph.nodes:
                if reason := node.meta.get("cannot_simulate"):
                    raise _CannotCompile(reason)
            wrapper.config |= _INDUCTOR
            with torch._functorch.config.patch(enable_autograd_cache=False), _without_mkldnn():
                return functools.partial(self._call, graph, compile_graph(wrapper, graph, inputs, **options))

        def compile_without_modes(*args: Any, **kwargs: Any) -> Any:
            with _without_modes():  # a backward graph is compiled when it is first needed
                return compile_part(*args, **kwargs)

        def load_for_gpu(lowering: Any) -> Any:
            module: Any = load(lowering)
            module.empty_strided_cpu, module.device = module.empty_strided_cuda, constant(CUDA)
            return module

        torch._TorchCompileInductorWrapper.__call__ = compile_for_gpu  # type: ignore[method-assign, assignment]
        compile_fx.fx_codegen_and_compile = compile_without_modes
        GraphLowering.compile_to_module = load_for_gpu  # type: ignore[method-assign, assignment]

    def _call(self, graph: Any, compiled: Callable[..., Any], *inputs: Any) -> Any:
        __tracebackhide__ = True
        if not any(map(self._on_host, inputs)):  # which dynamo's guards cannot tell
            return compiled(*inputs)
        self._note("torch.compile of a graph, which ran eagerly: it takes CPU tensors")
        with torch_api.no_function_modes():
            outputs = graph(*inputs)
        return torch_api.map_tensors(torch.Tensor.cpu, outputs)


def _fit_stand_ins() -> None:
    """Dynamo needs `StreamContext` to be a class, and each of torch's functions to be an object of its own."""
    cuda, accelerator = vars(torch.cuda), vars(torch.accelerator)
    cuda["StreamContext"] = type("StreamContext", (), {"__new__": lambda cls, stream: torch.cuda.stream(stream)})
    for name, function in list(accelerator.items()):
        if inspect.isfunction(function) and function is cuda.get(name):
            accelerator[name] = lambda *args, _function=function, **kwargs: _function(*args, **kwargs)


def _patch_devices() -> None:
    """Traced code reads `cuda:0` as every tensor's device, and its graph names the CPU in that device's place."""
    from torch._dynamo.output_graph import SubgraphTracer
    from torch._dynamo.variables import ConstantVariable, TensorVariable

    for name, answer in {"device": CUDA, "is_cuda": True, "is_cpu": False}.items():
        setattr(TensorVariable, f"method_attr_{name}", lambda *_, answer=answer: ConstantVariable.create(answer))
    create = SubgraphTracer.create_proxy

    def create_on_cpu(tracer: Any, kind: str, target: Any, args: Any, kwargs: Any, *more: Any, **options: Any) -> Any:
        device = kwargs.get("device", args[1] if target == "to" and len(args) > 1 else None)
        if target == "cuda" and kind == "call_method":
            target, args, kwargs = "to", (args[0], "cpu"), {}
        elif names_cuda(device):
            args, kwargs = (
                (args, kwargs | {"device": "cpu"}) if "device" in kwargs else ((args[0], "cpu", *args[2:]), kwargs)
            )
        proxy = create(tracer, kind, target, args, kwargs, *more, **options)
        if (target == "cpu" and kind == "call_method") or (
            isinstance(device, str | torch.device) and str(device) == "cpu"
        ):
            proxy.node.meta["cannot_simulate"] = "it makes CPU tensors"
        elif target is torch.amp._enter_autocast:
            proxy.node.meta["cannot_simulate"] = "it uses autocast"
        return proxy

    SubgraphTracer.create_proxy = create_on_cpu  # type: ignore[method-assign, assignment]


@contextlib.contextmanager
def _without_modes() -> Iterator[None]:
    from torch._dynamo.variables.torch_function import TorchFunctionModeStackStateManager

    with TorchFunctionModeStackStateManager():
        yield


def _without_mkldnn() -> contextlib.AbstractContextManager[None]:
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)


def _reason(error: BaseException) -> str:
    error = getattr(error, "inner_exception", None) or error
    first = str(error).strip().partition("\n")[0][:200]
    return first if isinstance(error, _CannotCompile) else f"{type(error).__name__}: {first}"
