"""What one build leaves behind for the next."""

import shutil

from harness import BUILD
from test_compile_cache import hits, save


def test_another_builds_compile_cache_is_neither_read_nor_spoilt(tmp_path):
    model, cache = save(tmp_path / "m.onnx"), tmp_path / "cache"
    other = shutil.copy(BUILD / "inlay", tmp_path / "inlay")
    assert not hits(model, cache)
    assert hits(model, cache, start=(other, "serve"))
    with other.open("ab") as program:
        program.write(b"\0")
    assert not hits(model, cache, start=(other, "serve"))
    assert hits(model, cache)
