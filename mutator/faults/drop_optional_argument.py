"""Leave an option out of a call to a launcher, so that its default holds."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    defined = {function.name: function for function in source.hosts}
    for host in source.hosts:
        for call in host.calls():
            callee, arguments = defined.get(call.name), call.node.args
            is_imported = source.is_imported(call.node.func) and not call.name.startswith(("torch", "triton", "einops"))
            for argument in (argument for argument in arguments if argument.keyword):
                parameter = callee.parameters.get(source.of(argument.keyword)) if callee and argument.keyword else None
                # Of another file's function, only what follows positional arguments is likely to be optional.
                if parameter.default if parameter else is_imported and not arguments[0].keyword:
                    yield source.remove_arguments(call.node, [argument])


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Right with the default of an option, and wrong with any other value.",
    cause="One call, often the backward one, does not pass the option on.",
    fix="Pass every option down, or make the parameter required.",
    exposed_by="a value other than the default for each option",
    hints=(
        "The defaults work.",
        "Follow the option from the top to the kernel.",
        "The call on line {line} lacks an argument.",
    ),
    seen_in="state-spaces/mamba@3b0dde5a2065",
    matches=(
        """
          def backward(ctx, grad):
        -     return norm_backward(grad, group_size=ctx.group_size)
        +     return norm_backward(grad)

          def norm_backward(grad, group_size=None):
              kernel[(1,)](grad, group_size)
        """,
    ),
    spares=(
        """
        def backward(ctx, grad):
            return norm_backward(grad, group_size=ctx.group_size)

        def norm_backward(grad, group_size):
            kernel[(1,)](grad, group_size)
        """,
    ),
    makes_exercises=False,
)
