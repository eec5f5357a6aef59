"""What `check_ops` has compared so far, what went wrong, and what it had to pass over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyops.check.compare import is_blank
from pyops.check.judge import Judge, precision_of
from pyops.check.loudness import POSITIVE, is_placeholder
from pyops.check.model.blame import Suspect, blame, goes_wrong, layout_details
from pyops.check.model.origins import Origin, Origins
from pyops.check.model.replay import Call
from pyops.check.model.sites import Site
from pyops.check.poison import packed
from pyops.check.rehearsal import rehearsing
from pyops.check.report import Finding, counted
from pyops.check.trial import Ramp
from pyops.check.variants import shares_addresses

BLANK = "gives only NaN or infinity"


class Ledger:
    def __init__(self, origins: Origins, tolerance: float | None) -> None:
        self.origins, self.tolerance = origins, tolerance
        self.passed = self.wrong = 0
        self.own: dict[str, set[str]] = {}  # For each op that is not torch's, the passes that were compared.
        self._suspects: dict[tuple[str, object, bool], Suspect] = {}
        self._passed_over: Counter[str] = Counter()

    def origins_of(self, call: Call, tensors: Mapping[str, Tensor]) -> dict[str, Origin]:
        """Ask before the call runs: its results may come to lie where a dead tensor did."""
        return {name: self.origins.of([x])[0] for name, x in tensors.items() if name in call.layouts}

    def pass_over(self, name: str, why: str) -> None:
        self._passed_over[f"{name} {why}"] += 1

    def judge(
        self,
        call: Call,
        observed: Mapping[str, Any],
        site: Site,
        origins: Mapping[str, Origin],
        expected: Mapping[str, Any] | None = None,
    ) -> None:
        """Compare what a call of the step gave with what it gives on packed copies: `expected`, if known."""
        if not (call.layouts and observed):
            return
        wrong = self.wrong
        try:
            why = self._judge(call, observed, site, origins, expected or call.replay({}, {}))
            if not why and call.name in self.own:
                self.own[call.name].add(site.phase)
                if self.wrong == wrong:
                    why = self._judge_with_varied_values(call, site, origins)
        except Exception as error:
            why = f"raised {type(error).__name__} when it was repeated"
        if why:
            self.pass_over(call.name, why)

    def _judge_with_varied_values(self, call: Call, site: Site, origins: Mapping[str, Origin]) -> str | None:
        """Judge a call again, if zeros or ones could have hidden a bug. It still counts as one call."""
        if not (varied := _without_placeholders(call)):
            return None
        try:
            with rehearsing(varied.tensors):
                expected = varied.replay({}, {})
        except Exception:
            return None  # The op has no use for such values, in any layout.
        observed, passed, wrong = varied.replay({}, call.layouts), self.passed, self.wrong
        why = self._judge(varied, observed, site, origins, expected)
        self.passed = passed - (self.wrong - wrong)
        return None if why == BLANK else why  # Varied values may lie outside its domain.

    def _judge(
        self,
        call: Call,
        observed: Mapping[str, Any],
        site: Site,
        origins: Mapping[str, Origin],
        expected: Mapping[str, Any],
    ) -> str | None:
        """Returns why the call can't be judged, if it can't."""
        casts = [torch.empty(0, dtype=dtype) for dtype in call.autocast.values()]
        precision = precision_of([*call.tensors.values(), *expected.values(), *casts], self.tolerance)
        judge = Judge(call.replay, call.tensors, expected, precision)
        mismatch = next(judge.mismatches(observed, call.layouts), None)
        if mismatch and call.random and not isinstance(call.function, type):
            return "draws random numbers, perhaps in memory order"
        if (mismatch or judge.excused) and not observed.keys().isdisjoint(judge.unsteady()):
            return "does not repeat itself on packed copies"
        if mismatch is None:
            if any(is_blank(x) for name, x in observed.items() if not is_blank(call.tensors.get(name))):
                return BLANK
            self.passed += 1
            return None
        key = call.name, site.line, site.backward
        if key in self._suspects:
            self._suspects[key].other_modules.append(site.module)
        elif goes_wrong(call, mismatch, call.layouts, precision) is False:
            return "gives another answer when it is repeated in the same layouts"  # It has some state.
        else:
            # The step goes on, and may change these tensors.
            call.tensors = {name: packed(x) for name, x in call.tensors.items()}
            mismatch.got = packed(mismatch.got)
            self._suspects[key] = Suspect(call, mismatch, precision, site, origins)
        self.wrong += 1
        return None

    def explain_error(self, error: Exception, call: Call, site: Site, origins: Mapping[str, Origin]) -> None:
        """Add the layouts to the message of an error that the call does not raise on packed copies."""
        if not call.layouts or hasattr(error, "explained_by_check_ops"):
            return
        with suppress(Exception):
            call.replay({}, {})
            details = (*site.details(), *layout_details(call.layouts, origins))
            found = Finding("check_ops", call.name, "raises in this layout, but not when packed", details)
            error.args = (f"{error}\n\n{str(found).replace('CHECK_OPS', 'check_ops', 1)}",)
            error.explained_by_check_ops = True  # type: ignore[attr-defined]

    def findings(self) -> tuple[Finding, ...]:
        return tuple(map(blame, self._suspects.values()))

    def notes(self) -> Iterator[str]:
        compared = [f"{name} ({' and '.join(sorted(x, reverse=True))})" for name, x in self.own.items() if x]
        if compared:
            yield f"Of the custom ops, it compared {', '.join(compared)}."
        if others := [name for name, x in self.own.items() if not x]:
            yield f"It did not compare {', '.join(others)}. check_layouts tries layouts that this step lacks."

    def unjudged(self) -> Iterator[str]:
        for what, count in self._passed_over.items():
            yield f"{what}, so {counted(count, 'call')} could not be compared."


def _without_placeholders(call: Call) -> Call | None:
    """The call with varied values in the place of all zeros or all ones, as many weights are at first."""
    shared = [name for name, layout in call.layouts.items() if shares_addresses(layout)]
    values = {
        name: (POSITIVE if x.is_floating_point() else Ramp(0, 1)).like(x)
        for name, x in call.tensors.items()
        # An op may trust its indices, so those are varied only if their layout is in question.
        if name not in shared and (x.is_floating_point() or name in call.layouts) and is_placeholder(x)
    }
    return replace(call, tensors=call.tensors | values) if values else None
