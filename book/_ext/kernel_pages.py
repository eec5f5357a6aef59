"""Writes book/kernels: a page and a download for every kernel that `pyops export` knows."""

import argparse
import re
import shlex
import zipfile
from pathlib import Path

from pyops.bench import load_results, tables
from pyops.export import command
from pyops.export.catalogue import CATALOGUE

FOLDER = Path(__file__).resolve().parents[1] / "kernels"
FAMILIES = {
    "pool": ("Pooling", "fast_pooling"),
    "unpool": ("Pooling", "fast_pooling"),
    "topk": ("Top-k", "fast_topk"),
    "copy": ("Strided copy", "fast_copy"),
}
MOST_ROWS = 6

INDEX = """# The kernels

Each page has a kernel's idea, limits, speed and source, and a folder to download that needs nothing of ours.
[Take a kernel home](../../notebooks/take_a_kernel_home.ipynb) shows what to do with one.
To get all of an op's kernels behind one C++ call, run `pyops export OP --to DIR`.
An op's kernels are listed in the order in which they are tried, and the first that is chosen runs.
"""


def as_text(comment):
    return comment.replace("*", r"\*").replace("<", r"\<")


def write_archive(kernel, folder):
    """Returns the names of the kernels that the download can launch."""
    parser = argparse.ArgumentParser()
    command.add_command(parser)
    files = command.files_for(parser.parse_args(shlex.split(kernel.example)))
    with zipfile.ZipFile(folder / f"{kernel.name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(f"{kernel.name}/{path}", content)
    compiled = next(content for path, content in files.items() if path.startswith("kernels/compiled/"))
    return set(re.findall(r'named\("(\w+)', compiled.decode()))


def speed(kernel, held, results):
    """From the calls that ran this kernel and none that its download lacks, whoever chose it."""
    own = kernel.entry_points
    runs = [
        (row, contender)
        for row in results.rows
        for contender, timing in row.timings.items()
        if row.workload.suite != "hard"
        and own & set(timing.kernel_names)
        and held >= set(timing.kernel_names)
    ]
    runs = [run for run in runs if run[1] == "pyops"] or runs
    if not runs:
        return "The [benchmark](../reference/benchmark.md) has no call that this download could make."
    lines = [
        f"| {row.workload} | {tables.time_cell(row, contender)} | {tables.time_cell(row, 'torch')} "
        f"| {tables.microseconds(row.floor)} |"
        for row, contender in runs[:MOST_ROWS]
    ]
    forced = (
        "" if runs[0][1] == "pyops" else " The planner prefers other kernels for these; this one was forced."
    )
    note = f"Microseconds for the whole call, on an {results.card}. [The method](../reference/benchmark.md)."
    return "\n".join(
        [note + forced, "", "| call | pyops | torch | floor |", "| :-- | --: | --: | --: |", *lines]
    )


def listing(source):
    return f"```{{literalinclude}} ../../src/kernels/{source}\n:language: cpp\n:caption: {source}\n```"


def page(kernel, held, results):
    _, chapter = FAMILIES[kernel.family]
    idea = "\n\n".join(map(as_text, [kernel.summary, *kernel.idea]))
    return f"""# {kernel.name}

{idea}

**Chosen when:** {as_text(kernel.chosen_when)}

**Limits:** {as_text(kernel.limits)}

The chapter: [](../../notebooks/{chapter}.ipynb).

## Take it

{{download}}`Download the folder <{kernel.name}.zip>`, or write the same one yourself:

```sh
pyops export {kernel.example} --to {kernel.name}
```

## Speed

{speed(kernel, held, results)}

## Source

{listing(kernel.source)}

{listing(kernel.plan_source)}
"""


def index():
    text = INDEX
    for family in dict.fromkeys(FAMILIES.values()):
        text += f"\n## {family[0]}\n\n| kernel | what it does | chosen when |\n| :-- | :-- | :-- |\n"
        for name, kernel in CATALOGUE.items():
            if FAMILIES[kernel.family] == family:
                text += (
                    f"| [{name}]({name}.md) | {as_text(kernel.summary)} | {as_text(kernel.chosen_when)} |\n"
                )
    return text


def setup(app):
    """At once, since the table of contents looks for the pages before any event of the build."""
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.iterdir():
        stale.unlink()
    results = load_results()
    for name, kernel in CATALOGUE.items():
        held = write_archive(kernel, FOLDER)
        (FOLDER / f"{name}.md").write_text(page(kernel, held, results), encoding="utf-8")
    (FOLDER / "index.md").write_text(index(), encoding="utf-8")
    return {"parallel_read_safe": True}
