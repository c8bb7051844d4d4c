import errno
import runpy
from pathlib import Path

import pytest
from numba.core import caching, config

SOURCE = "from fivesigma.core.jit import jit\n@jit\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes the function as a new process would."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "module.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(path), run_name=__name__)["twice"]


def failing(code):
    def fail(*_):
        raise OSError(code, "no")

    return fail


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EDQUOT])
@pytest.mark.parametrize(
    ("owner", "step"),
    [(caching.IndexDataCacheFile, "_open_for_write"), (caching._CacheLocator, "ensure_cache_path")],
)
def test_a_cache_that_cannot_be_written_is_done_without(fresh, owner, step, code, monkeypatch):
    monkeypatch.setattr(owner, step, failing(code))
    assert fresh()(2) == 4


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_truncated_cache_is_replaced(fresh, ending):
    (first := fresh())(2)
    (file,) = Path(first.stats.cache_path).glob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:20])
    assert fresh()(2) == 4
    assert (last := fresh())(2) == 4
    assert last.stats.cache_hits
