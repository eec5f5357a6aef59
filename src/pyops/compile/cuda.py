"""From CUDA source to a compiled kernel: one of `src/kernels`, or a reader's own."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from pyops import _emulator
from pyops.compile import declarations, nvcc, nvrtc
from pyops.compile.compiled import CompiledKernel, Image
from pyops.compile.listing import Listing
from pyops.compile.options import Options
from pyops.compile.sources import KERNELS, CompileError, read_source

LABEL = "cell"  # what messages call source that is text
_TEMPLATE_HINT = 'a template needs its arguments, as in "scale<float, 4>".'

# This instantiates the kernel, and leaves its symbol and the mangled form of its type in the PTX.
# NVRTC refuses a cast in that initializer, so the address keeps its own type.
_PROBE = """
#line 1 "the-kernel-name"
template <class Type> __device__ int pyops_signature;
__device__ struct {{ decltype(&{name}) kernel; int* type; }} pyops_probe =
    {{&{name}, &pyops_signature<decltype({name})>}};
"""
_PROBE_ERROR = re.compile(r"the-kernel-name\(\d+\): error: (.*)")
_PROBED = re.compile(rb"pyops_probe\[2\] = \{([\w$]+), generic\(([\w$]+)\)\}")


def translation_unit(source: str) -> str:
    """Text in which the kernels of a file of `src/kernels` go by their bare names."""
    return f'#include "{source}"\nusing namespace stride_by_stride;\n'


@cache
def compile_ours(source: str, instance: str, target: str) -> CompiledKernel:
    options = Options(flags=("-std=c++17",))
    image = nvrtc.compile_text(translation_unit(source), KERNELS / "unit.cu", target, options, instance)
    return CompiledKernel(image, image.symbol.decode(), instance, (("params", "Params"),))


def compile_kernel(source: Path | str, name: str | None, options: Options, target: str) -> CompiledKernel:
    """The kernel `name`, or else the only one, of a file or of CUDA text."""
    listing = Listing({LABEL: source} if isinstance(source, str) else {})
    file = LABEL if isinstance(source, str) else str(source)
    if name is None:
        image = _compile(source, "", options, target)
        symbol, name, types = _only_kernel(image)
        # An `extern "C"` symbol holds no types, and a template's may hold them unresolved.
        if name == symbol or "<" in name:
            return compile_kernel(source, name, options, target)
    else:
        image, symbol, types = _probe(source, name, options, target, listing.shown(file))
    kernel = CompiledKernel(image, symbol, name, (), listing)
    for each in file, *map(os.fsdecode, kernel.module.files()):
        if any(names := declarations.parameter_names(listing.text(each), name, len(types))):
            break
    named = (known or f"args[{index}]" for index, known in enumerate(names))
    return replace(kernel, declared=tuple(zip(named, types, strict=True)))


def _only_kernel(image: Image) -> tuple[str, str, list[str]]:
    """Its symbol, its name and its parameters' types."""
    symbols = [each for each in _emulator.Module(image.ptx).kernels() if "EmptyKernel" not in each]  # CUB's
    found = [declarations.split_signature(_emulator.demangle(symbol)) for symbol in symbols]
    if len(found) != 1:
        listed = "".join(f"\n  {name}" for name, _ in found)
        raise ValueError(
            f"with no name, the source must define one kernel, and defines {len(found)}. "
            f"Name the one to run; {_TEMPLATE_HINT}{listed}"
        )
    return symbols[0], *found[0]


def _probe(
    source: Path | str, name: str, options: Options, target: str, shown: str
) -> tuple[Image, str, list[str]]:
    """Code that holds the kernel `name`, its symbol, and its parameters' types."""
    try:
        image = _compile(source, _PROBE.format(name=name), options, target)
    except CompileError as error:
        # The name is to blame only if every error is in the probe.
        reasons = _PROBE_ERROR.findall(str(error))
        if not reasons or len(reasons) < str(error).count(": error"):
            raise
        raise CompileError(
            f"{shown} has no kernel {name}: {reasons[0]}. Name a __global__ function; {_TEMPLATE_HINT}"
        ) from None
    probed = _PROBED.search(image.ptx)
    if not probed or b".entry " + probed[1] + b"(" not in image.ptx:
        raise ValueError(f"{name} is not a __global__ function")
    (signature,) = declarations.split_template(_emulator.demangle(probed[2].decode()))[1]
    return image, probed[1].decode(), declarations.split_signature(signature)[1]


def _compile(source: Path | str, probe: str, options: Options, target: str) -> Image:
    """NVRTC is ten times as quick as nvcc, but takes neither host code nor the host's headers."""
    options = replace(options, includes=(*options.includes, os.getcwd(), str(KERNELS)))
    file, text = (LABEL, source) if isinstance(source, str) else (source, read_source(source))
    with_toolkit = replace(options, includes=(*options.includes, *nvrtc.toolkit_headers()))
    try:
        return nvrtc.compile_text(text + probe, file, target, with_toolkit)
    except CompileError as error:
        if nvcc.find() is None:
            raise CompileError(
                f"{error}\nHost code and host headers need nvcc: {nvcc.INSTALL_NVCC}"
            ) from None
    text = source if isinstance(source, str) else nvcc.include_line(source)
    return nvcc.compile_text(text + probe, file, target, options)
