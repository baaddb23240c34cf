#!/usr/bin/env bash
# Builds the wheel, installs it into a fresh environment, and uses it from outside the checkout.
# After `./dev build`, ccache already holds its objects.
#
# usage: tests/wheel.sh    (CXX and CUDACXX name the compilers)
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch" \
  --config-settings build-dir="$root/build/wheel" "$root"
python -m venv --system-site-packages --without-pip "$scratch/env"
cd "$scratch"
env/bin/python -m pip install --quiet --no-index ./gpuferry-*-abi3-*.whl

package=$(echo "$scratch"/env/lib/python*/site-packages/gpuferry)
if ldd "$package/gpuferry" "$package"/_core.*.so |
  grep -E 'not found|lib(gpuferry|hwy|zstd|fmt|cudart|jpeg|png)' | grep -v "=> $package/"; then
  echo "wheel.sh: the wheel lacks the libraries above." >&2
  exit 1
fi

env/bin/python -c 'import numpy as np; np.save("in.npy", np.arange(12.0).reshape(4, 3))'
env/bin/gpuferry normalize in.npy -o out.npy --method zscore
env/bin/python - "$package" <<'END'
import sys
from pathlib import Path

import numpy as np

import gpuferry as gf

package = Path(sys.argv[1])
assert Path(gf.__file__).parent == package
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
x = np.load("in.npy")
for scaled in (np.load("out.npy"), gf.download(gf.normalize(x, "zscore", to="device"))):
    np.testing.assert_allclose(scaled, (x - x.mean(0)) / x.std(0), equal_nan=False)
END
# The wheel is linked differently from the checkout's build, and exceptions have to cross that.
env/bin/python -m pytest -q -p no:cacheprovider \
  "$root"/tests/python/test_{map_chunks,prefetch,process,refusals}.py
