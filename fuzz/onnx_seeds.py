"""Fills the corpus of the `onnx` target with the small node cases of the `onnx` package."""

import sys
from pathlib import Path

from onnx.backend.test.loader import load_model_tests

HERE = Path(__file__).parent
MAX_BYTES = 4096

sys.path.append(str(HERE.parent / "tests/onnx"))
from oracle import prepare  # noqa: E402

corpus = HERE / "corpus/onnx"
corpus.mkdir(parents=True, exist_ok=True)
for case in load_model_tests(kind="node"):
    for variant in ("stored", "stored symbolic"):
        seed = prepare(case, variant)[0].SerializeToString()
        if len(seed) <= MAX_BYTES:
            (corpus / f"{case.name} {variant}").write_bytes(seed)
