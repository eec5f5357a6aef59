"""Record what a real GPU does, in tests/emulator/recorded, for the tests that hold the emulator to it.

Run it from the checkout's root, as `python -m tools.record_gpu`. It needs nvcc and Nsight Compute's ncu.
"""

import argparse
import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import pyops
from pyops.compile import nvrtc
from tests.emulator import counted_cases, instruction_cases, matrix_cases

TESTS = Path(__file__).resolve().parents[1] / "tests/emulator"
RECORDED = TESTS / "recorded"


def instructions():
    results = {}
    for family, cases in instruction_cases.FAMILIES.items():
        results[family] = instruction_cases.run(family, "cuda")[1]
        results[f"{family} cases"] = np.array([each.text for each in cases])
    np.savez_compressed(RECORDED / "instructions.npz", **results)


def matrices():
    results = {}
    for family, cases in matrix_cases.FAMILIES.items():
        results[family] = matrix_cases.run(family, "cuda")
        results[f"{family} cases"] = np.array([each.text.encode() for each in cases])
    np.savez_compressed(RECORDED / "matrices.npz", **results)


def launch_counted_cases():
    """Runs under ncu, and says which case each launch belongs to."""
    for name, case in counted_cases.CASES.items():
        with pyops.record() as launches:
            case("cuda")
        print(f"case: {name}\n" * len(launches), end="")


def counts():
    metrics = counted_cases.METRICS
    ncu = ["ncu", "--csv", "--page=raw", "--print-units=base", "--clock-control=none"]
    command = [
        *ncu,
        f"--metrics={','.join(metrics.values())}",
        sys.executable,
        "-m",
        "tools.record_gpu",
        "--launch",
    ]
    lines = subprocess.check_output(command, text=True).splitlines()
    names = [line.removeprefix("case: ") for line in lines if line.startswith("case: ")]
    _units, *rows = csv.DictReader(line for line in lines if line.startswith('"'))
    totals = {name: dict.fromkeys(metrics, 0) for name in names}
    for name, row in zip(names, rows, strict=True):
        for counter, metric in metrics.items():
            totals[name][counter] += int(row[metric].replace(",", ""))
    body = ",\n".join(f"  {json.dumps(name)}: {json.dumps(total)}" for name, total in totals.items())
    (RECORDED / "counts.json").write_text(f"{{\n{body}\n}}\n")


def programs():
    def record(source):
        printed = subprocess.check_output([sys.executable, "-m", "pyops", "run", source])
        (RECORDED / f"{source.stem}.txt").write_bytes(printed)

    with ThreadPoolExecutor() as pool:
        list(pool.map(record, sorted((TESTS / "programs").glob("*.cu"))))


def note_card(name):
    """Each record has its own line in the README, since they can come from different cards."""
    readme, card = RECORDED / "README.md", f"{torch.cuda.get_device_name()}, with CUDA {nvrtc.version()}"
    others = [line for line in readme.read_text().splitlines() if not line.startswith(f"- {name}:")]
    readme.write_text("\n".join([*others, f"- {name}: {card}\n"]))


def main():
    recorders = {recorder.__name__: recorder for recorder in (instructions, matrices, counts, programs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=recorders)
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    if options.launch:
        return launch_counted_cases()
    for name, recorder in recorders.items():
        if options.only in (None, name):
            recorder()
            note_card(name)


if __name__ == "__main__":
    main()
