"""`pyops export`: the options, and writing the folder."""

import argparse
import difflib
import re
import sys
import tempfile
import textwrap
from collections.abc import Collection
from pathlib import Path

from pyops.export.catalogue import CATALOGUE
from pyops.export.folder import export_files
from pyops.export.ops import OPS
from pyops.export.request import Request
from pyops.geometry import LAYOUT_NAMES, Layout, named_layout
from pyops.ops.choice import RETIRED
from pyops.ops.tensors import DTYPES

MOST_DIMS = 64
_CPP_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename union
    unsigned using virtual void volatile wchar_t while xor xor_eq
"""
# Besides the keywords: the example's own function, a file of every export, and a namespace of the kernels.
_RESERVED = {*_CPP_KEYWORDS.split(), "main", "example_tools", "plans"}


def _integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be integers with commas between, as in 64,128"
        ) from None


def _window(text: str) -> tuple[int, ...]:
    """With torch's defaults for the stride and the padding."""
    given = _integers(text)
    if len(given) > 3:
        raise argparse.ArgumentTypeError(f"{text!r} must be a size, a stride and a padding, as in 7,2,3")
    return given + (given[0], given[0], 0)[len(given) :]


def _layout(text: str) -> str | tuple[int, ...]:
    return _integers(text) if text[:1].isdecimal() else text


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Write a folder with an op's kernels, a C++ launcher and examples. With --shape, --k or a window, "
        "it holds only the kernel that the planner picks for that example. It needs no GPU."
    )
    add = parser.add_argument
    add("op", nargs="?", metavar="OP", help="such as topk, max_pool2d or materialize")
    add("--to", type=Path, metavar="DIR", help="the folder to write")
    add("--list", action="store_true", help="show every kernel, what it is for and its limits")
    add("--backward", action="store_true", help="add the backward kernels")
    add(
        "--force",
        action="store_true",
        help="write into a folder that is not empty, over files of the same name",
    )
    add("--name", help="of the C++ function, to keep two exports of one kernel apart")
    add("--kernel", help="take this kernel, whichever the planner would pick")
    add(
        "--window",
        type=_window,
        action="append",
        default=[],
        metavar="K[,STRIDE[,PADDING]]",
        help="also compile the small-window kernels for this window; repeat it for more. A whole op has "
        "2 with no padding, and 3 and 5 with half padding, each at strides 1 and 2",
    )
    add = parser.add_argument_group("the example").add_argument
    add("--shape", type=_integers, metavar="N,...", help="of the input")
    add("--dtype", choices=DTYPES, default="float32", metavar="DTYPE", help="default: float32")
    add("--layout", type=_layout, help=f"{', '.join(LAYOUT_NAMES)}, or a permutation such as 1,0")
    add("--k", type=int, help="for topk, as are the next two")
    add("--dim", type=int)
    add("--smallest", action="store_true", default=None)
    for name in "kernel-size", "stride", "padding", "dilation", "output-size":
        add(f"--{name}", type=_integers, metavar="N,...")
    add("--ceil-mode", action="store_true", default=None)
    add("--indices", action="store_true", default=None, help="for max pooling that returns its indices")
    add("--cast", choices=DTYPES, metavar="DTYPE", help="for materialize: the result's dtype")
    parser.set_defaults(run=export)


def _check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
        raise ValueError(f"no {kind} is called {name!r}; {hint}")


def read_request(options: argparse.Namespace) -> tuple[Request, Layout, bool]:
    """Also the example's layout, and whether all of the op's kernels are wanted."""
    _check_known("op", options.op, OPS)
    op, every_option = OPS[options.op], {name for op in OPS.values() for name in (*op.defaults, *op.optional)}
    given = {name: value for name in sorted(every_option) if (value := getattr(options, name)) is not None}
    for name in given.keys() - {*op.defaults, *op.optional}:
        raise ValueError(f"{options.op} has no use for --{name.replace('_', '-')}")
    if options.kernel:
        _check_known("kernel", options.kernel, [*CATALOGUE, *RETIRED])
    if options.name is not None and not re.fullmatch(r"[a-z]\w{0,63}", options.name, re.ASCII):
        raise ValueError(
            f"--name {options.name!r} must be a C++ name of up to 64 characters, from a small letter"
        )
    if options.name in _RESERVED:
        raise ValueError(f"--name {options.name!r} is taken, by C++ or by the export itself; choose another")
    if options.window and (op.family != "pool" or "kernel_size" not in op.defaults):
        raise ValueError(f"{options.op} has no use for --window")
    shape = options.shape or op.shape_for(given)
    if min(shape) < 1 or len(shape) > MOST_DIMS:
        raise ValueError(f"--shape needs up to {MOST_DIMS} sizes of 1 or more, not {shape}")
    request = Request(
        options.op,
        DTYPES[options.dtype],
        op.defaults | given,
        options.backward,
        options.kernel,
        options.window,
    )
    is_example = (
        options.shape or options.layout or options.kernel or given.keys() - {"indices", "cast", "smallest"}
    )
    return request, named_layout(shape, options.layout or "contiguous"), not is_example


def files_for(options: argparse.Namespace) -> dict[str, bytes]:
    return export_files(*read_request(options), options.name)


def _write(files: dict[str, bytes], folder: Path) -> None:
    """Written aside first, so that a full disk leaves nothing half-written."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder if folder.exists() else folder.parent) as aside:
        draft = Path(aside) / "export"
        for path, content in files.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(content)
        if not folder.exists():
            draft.rename(folder)
            return
        for path in files:  # One by one, so that every folder that is there keeps its mode.
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).replace(folder / path)


def _listing() -> str:
    wrap = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ").fill
    kernels = (
        f"{name}\n{wrap(kernel.summary)}\n{wrap('Chosen when: ' + kernel.chosen_when)}\n"
        f"{wrap('Limits: ' + kernel.limits)}\n  pyops export {kernel.example} --to DIR"
        for name, kernel in CATALOGUE.items()
    )
    retired = (
        f"{name}\n  A kernel of release 0.1. With this name, --kernel exports the planner's pick and {heir}."
        for name, heir in RETIRED.items()
    )
    return "\n\n".join([*kernels, *retired])


def export(options: argparse.Namespace) -> int:
    if options.list:
        print(_listing())
        return 0
    try:
        if options.op is None or options.to is None:
            raise ValueError("give an op and a folder, as in `pyops export topk --to my_topk`, or --list")
        files, folder = files_for(options), options.to
        if folder.exists() and any(folder.iterdir()) and not options.force:
            raise ValueError(f"{folder} is not empty; choose another folder, or pass --force")
        replaced = [
            path
            for path in files
            if (folder / path).is_file() and (folder / path).read_bytes() != files[path]
        ]
        _write(files, folder)
    except (ValueError, OSError) as error:
        print(f"pyops export: {error}", file=sys.stderr)
        return 2
    for path in replaced:
        print(f"Replaced {folder / path}")
    print(f"Wrote {len(files)} files to {folder}. Start with {next(iter(files))} and README.md.")
    return 0
