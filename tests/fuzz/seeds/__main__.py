"""Writes each target's seeds to FOLDER/TARGET/NAME. A seed is given as its parts (see fuzz.h)."""

import shutil
import sys
from pathlib import Path

import files
import network
import shares

import wire

out = Path(sys.argv[1])
shutil.rmtree(out, ignore_errors=True)
for target, seeds in (files.SEEDS | network.SEEDS | shares.SEEDS | wire.SEEDS).items():
    (out / target).mkdir(parents=True)
    for name, parts in seeds.items():
        encoded = (part.encode() if isinstance(part, str) else part for part in parts)
        (out / target / name).write_bytes(b"<|>".join(encoded))
