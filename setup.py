"""Builds the CPU kernel. It is optional: without GCC or Clang the package installs and trains in PyTorch."""

import hashlib
from pathlib import Path

from setuptools import Extension, setup

files = sorted(Path("trainers/engines").glob("kernel*.[ch]"))
# The loader works this out again, and so notices a library left over from other sources.
digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:15]

setup(
    ext_modules=[
        Extension(
            "trueshift.trainers.engines._kernel",  # a plain library for ctypes: it needs no Python headers
            sources=[file.as_posix() for file in files if file.suffix == ".c"],
            depends=[file.as_posix() for file in files if file.suffix == ".h"],
            define_macros=[("SOURCE_DIGEST", f"0x{digest}")],
            extra_compile_args=["-O3", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", "-g0"],
            libraries=["m"],
            py_limited_api=True,
            optional=True,
        )
    ]
)
