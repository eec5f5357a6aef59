"""What `check_ops` has compared so far, what went wrong, and what it had to pass over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from pyops.check.model.blame import Suspect, blame, is_down_to_layout
from pyops.check.model.origins import Origin, Origins
from pyops.check.model.replay import Call, UnjudgeableError, judge
from pyops.check.model.sites import Site
from pyops.check.poison import packed
from pyops.check.report import Finding, counted


class Ledger:
    def __init__(self, origins: Origins, tolerance: float | None) -> None:
        self.origins, self.tolerance = origins, tolerance
        self.passed = self.wrong = 0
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
        try:
            mismatch = judge(call, observed, expected, self.tolerance)
        except UnjudgeableError as error:
            return self.pass_over(call.name, str(error))
        if mismatch is None:
            self.passed += 1
            return
        key = call.name, site.line, site.backward
        if key in self._suspects:
            self._suspects[key].other_modules.append(site.module)
        elif is_down_to_layout(call, mismatch):
            # The step goes on, and may change these tensors.
            call.tensors = {name: packed(x) for name, x in call.tensors.items()}
            mismatch.got = packed(mismatch.got)
            self._suspects[key] = Suspect(call, mismatch, site, origins)
        else:
            return self.pass_over(call.name, "gives another answer when it is repeated in the same layouts")
        self.wrong += 1

    def findings(self) -> tuple[Finding, ...]:
        return tuple(map(blame, self._suspects.values()))

    def notes(self) -> Iterator[str]:
        for what, count in self._passed_over.items():
            yield f"{what}, so {counted(count, 'call')} could not be compared."
