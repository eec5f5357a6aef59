"""Checking an `autograd.Function`, or the backward of a `torch.library` op, as one op.

Its raw kernels never pass the dispatcher, and its backward depends on whatever its forward saved. So the
backward is compared with both passes, repeated on packed copies.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pyops.check import internals
from pyops.check.internals import Application, Interceptor, Op, is_plain
from pyops.check.model import quirks
from pyops.check.model.ledger import Ledger
from pyops.check.model.origins import Origin, is_unusual
from pyops.check.model.replay import Call
from pyops.check.model.sites import Site
from pyops.check.model.step import autocast_dtypes
from pyops.check.nesting import map_tensors, tensors_in, walk
from pyops.check.randomness import RandomState
from pyops.check.target import tensors_of
from pyops.check.trial import RESULT, gradient_name


class FunctionChecker:
    def __init__(self, step: Interceptor, ledger: Ledger) -> None:
        self.depth = 0  # how many of the functions that it checks are running
        # A cycle would keep the step, and the tensors that it holds, until the next garbage collection.
        self._step, self._ledger = weakref.ref(step), ledger
        self._collectives = 0
        self._library_calls: list[tuple[Call, dict[str, Tensor], object]] | None = None

    def saw(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> None:
        """Be told of each op that is not aten's."""
        self._collectives += quirks.communicates(op)
        if self._library_calls is not None:
            self._library_calls.append((*Call.of_op(op, args, kwargs), result))

    def check(self, application: Application, site: Site) -> Any:
        """Apply the function, compare its forward now, and arrange to compare its backward."""
        function, args, kwargs = application.function, application.args, application.kwargs
        can_repeat = all(is_plain(x) or _is_fixed_sparse(x) for x in tensors_in((args, kwargs)).values())
        if internals.is_library_function(function):
            return self._check_library_op(application, site) if can_repeat else application.run()
        # torch's own functions wrap other code, as checkpointing does. So do ours, which are no `Function`s.
        if function.__module__.startswith("torch.") or not issubclass(function, torch.autograd.Function):
            return application.run()
        self._ledger.own.setdefault(function.__name__, set())
        if not can_repeat:
            return application.run()
        arguments = dict(zip(_parameters(function, len(args)), args, strict=True)) | kwargs
        tensors = {
            path: x for name, value in arguments.items() for path, x in tensors_in(value, name).items()
        }
        if held := _unusual_in_objects(arguments):
            self._ledger.pass_over(function.__name__, f"gets {held}, which is not packed, in an object")
        inputs = [name for name in tensors if name in arguments]  # Autograd sees no nested tensor.
        tensors = {name: x for name, x in tensors.items() if is_plain(x)}
        call = Call(function.__name__, function, arguments, len(args), list(arguments), writable=set(tensors))
        call.autocast = autocast_dtypes()
        call.differentiated = tuple(
            x for x in inputs if arguments[x].requires_grad and application.is_recorded
        )
        if not (call.differentiated or any(map(is_unusual, tensors.values()))):
            return application.run()
        with internals.unobserved():
            call.take(tensors)
        origins, random, vetoes = self._ledger.origins_of(call, tensors), RandomState(), self._vetoes
        self.depth += 1
        try:
            result = application.run()
        except Exception as error:
            with internals.unobserved():
                self._ledger.explain_error(error, call, site, origins)
            raise
        finally:
            self.depth -= 1
        call.random = random if random.has_drawn else None
        if vetoes == self._vetoes:
            with internals.unobserved():
                self._ledger.judge(call, call.observe(result, tensors), site, origins)
        if vetoes == self._vetoes:
            paths = (
                [f"{RESULT}[{place}]" for place in range(len(result))]
                if isinstance(result, tuple)
                else [RESULT]
            )
            self._await_backward(application.node, call, paths, inputs, site, origins)
        return result

    @property
    def _vetoes(self) -> int:
        """Grows with what rules out repeating a function: a collective, or a bug already found inside it."""
        return self._collectives + self._ledger.wrong

    def _check_library_op(self, application: Application, site: Site) -> Any:
        """Its forward is compared as any op's is. Its backward is repeated by calling the op again."""
        calls: list[tuple[Call, dict[str, Tensor], object]] = []
        self._library_calls, random, vetoes = calls, RandomState(), self._vetoes
        try:
            result = application.run()
        finally:
            self._library_calls = None
        if calls and vetoes == self._vetoes:
            call, tensors, returned = calls[0]
            call.random = random if random.has_drawn else None
            call.differentiated = tuple(name for name, x in tensors.items() if x.requires_grad)
            with internals.unobserved():
                call.take(tensors)
            # The function has flattened the op's lists of tensors.
            names = iter(tensors_in(returned, RESULT))
            paths = [next(names, "") if isinstance(x, Tensor) else "" for x in _each(result)]
            inputs = [path for x in call.holders for path in tensors_in(call.arguments[x], x)]
            origins = self._ledger.origins_of(call, tensors)
            self._await_backward(application.node, call, paths, inputs, site, origins)
        return result

    def _await_backward(
        self,
        node: Any,
        call: Call,
        paths: Sequence[str],
        inputs: Sequence[str],
        site: Site,
        origins: Mapping[str, Origin],
    ) -> None:
        """`paths` and `inputs` name, in order, the gradients that its node takes and gives."""
        if not call.differentiated:
            return
        pending: list[tuple[Call, dict[str, Origin], RandomState, int]] = []

        def before(incoming: Sequence[Tensor | None]) -> None:
            if (step := self._step()) and step.is_intercepting:
                arrived = zip(paths, incoming, strict=False)
                tensors = {gradient_name(path): x for path, x in arrived if path and is_plain(x)}
                if call.layouts or any(map(is_unusual, tensors.values())):
                    with internals.unobserved():
                        whole = call.with_incoming(tensors)
                    known = {**origins, **self._ledger.origins_of(whole, tensors)}
                    pending.append((whole, known, RandomState(), self._vetoes))

        def after(gradients: Sequence[Tensor | None], _: object) -> None:
            if not pending:
                return
            whole, known, random, vetoes = pending.pop()
            found = zip(inputs, gradients, strict=False)
            observed = {
                gradient_name(name): x for name, x in found if name in call.differentiated and is_plain(x)
            }
            if random.has_drawn:
                self._ledger.pass_over(call.name, "draws random numbers in its backward pass")
            elif vetoes == self._vetoes:
                with internals.unobserved():
                    self._ledger.judge(whole, observed, site._replace(backward=True), known)

        node.register_prehook(before)
        node.register_hook(after)


def _is_fixed_sparse(tensor: Tensor) -> bool:
    """Whether it is sparse and takes no gradient, as a graph's edges do. A repeat can share it."""
    return tensor.layout not in (torch.strided, torch.jagged) and not tensor.requires_grad


def _unusual_in_objects(arguments: Mapping[str, Any]) -> str | None:
    """The path of an unusual tensor that a repeat can't swap for a packed copy, if there is one."""
    rest = map_tensors(dict(arguments), lambda *_: None)
    found = [each for name, value in rest.items() for each in walk(value, name)]
    layers = [(x, path) for path, x in found if isinstance(x, nn.Module)]
    found += [(path, x) for layer in layers for path, x, _ in tensors_of(*layer)]
    return next((path for path, x in found if isinstance(x, Tensor) and is_unusual(x)), None)


def _each(result: object) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _parameters(function: Any, count: int) -> list[str]:
    """Names for the first `count` arguments of `function.apply`."""
    parameters = list(inspect.signature(function.forward).parameters.values())[
        internals.takes_context(function) :
    ]
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [names[place] if place < len(names) else f"arg{place}" for place in range(count)]
