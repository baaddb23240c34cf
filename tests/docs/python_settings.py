"""What the Python examples assume, and what they must leave behind."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gpuferry as gf
import numpy as np
from machine import HAS_GPU, TIMEOUT
from samples import FEATURES, ROWS, numbers

type Names = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    #: An expression that is true afterwards.
    leaves: str = "True"
    #: Adds to the names of `common_names`.
    prepare: Callable[[Names], None] = lambda names: None
    #: Modules, or "gpu". Those of PyTorch, CuPy and JAX follow from the text.
    needs: tuple[str, ...] = ()
    replace: dict[str, str] = field(default_factory=dict)
    #: Whether it runs in a process of its own.
    is_script: bool = False


def common_names() -> Names:
    x = numbers()
    return {
        "gf": gf,
        "np": np,
        "Path": Path,
        "ROWS": ROWS,
        "x": x,
        "array": x,
        "doubles": x.astype(np.float64),
        "pixels": x.astype(np.uint8),
        "features": FEATURES,
        "row": {"age": 3, "income": 20.5, "label": 1},
        "data_loader": [(x[:10], np.arange(10))] * 3,
        "model": lambda rows: rows.sum(1),
        "step": lambda inputs, labels: (len(inputs), len(labels)),
        "train": lambda: gf.stats(x),
    }


def _an_upload(names: Names) -> None:
    names["d"] = gf.upload(names["x"] / 50 - 1)


def _a_scaler(names: Names) -> None:
    names["scaler"] = gf.Scaler("zscore").fit("train/", columns=FEATURES)


def _a_scaler_of_x(names: Names) -> None:
    names["scaler"] = gf.Scaler("zscore").fit(names["x"])


def _pytorch(names: Names) -> None:
    import torch

    import gpuferry.torch as gft  # isort: skip

    def make_model() -> torch.nn.Module:
        """It has the weights of the sample checkpoint."""
        layers = {name: torch.nn.Linear(8, 4, bias=False) for name in ("body", "head")}
        return torch.nn.ModuleDict(layers)

    weights = torch.from_numpy(numbers(4))
    names.update(
        torch=torch,
        gft=gft,
        make_model=make_model,
        model=make_model().to("cuda" if HAS_GPU else "cpu"),
        weights=weights,
        table=torch.from_numpy(names["x"]),
        batch={"x": weights},
        same=lambda one, other: torch.equal(one.cpu(), other.cpu()),
    )


def _with_pytorch(leaves: str) -> Setting:
    return Setting(leaves, _pytorch, needs=("torch",))


def _a_classifier(names: Names) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    names.update(make_pipeline=make_pipeline, LogisticRegression=LogisticRegression)
    names.update(X=names["x"], y=names["x"][:, 0] > 50)


def _a_data_frame(names: Names) -> None:
    import pandas as pd

    names["frame"] = pd.DataFrame(names["x"])


def _a_detector(names: Names) -> None:
    names["frames"] = [np.zeros((1080, 1920, 4), np.uint8)] * 2
    names["detect"] = lambda images: images.new_full((len(images), 5, 4), 192)


def _a_network(names: Names) -> None:
    names["frame"] = np.zeros((48, 64, 3), np.uint8)
    names["prepare"] = gf.Frames(32, 24)
    names["network"] = lambda images: images.mean((2, 3))


def _a_camera(names: Names) -> None:
    """Its thread closes the stream after the first frame."""

    def close() -> None:
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline and "number" not in names:
            time.sleep(0.01)
        if "stream" in names:
            names["stream"].close()

    names["frame"] = np.zeros((720, 640), np.uint8)
    threading.Thread(target=close, daemon=True).start()


def _dask(names: Names) -> None:
    from distributed import Client

    import gpuferry.dask  # isort: skip

    names.update(gpuferry=gpuferry, Client=Client)


SETTINGS = {
    "README": _with_pytorch(
        "x.shape == (2 * ROWS % 4096, 2) and y.ndim == 1 and same(model.head.weight, weights)"
    ),
    "arrow-and-parquet": Setting(
        "scaled.shape == x.shape and gf.stats('scaled.parquet').rows == 2 * ROWS",
        _a_data_frame,
        needs=("pandas", "pyarrow.parquet"),
    ),
    "checkpoints": _with_pytorch(
        "Path('checkpoint/model.safetensors.index.json').exists()"
        " and same(gft.load('checkpoint/')['head.weight'], model.head.weight)"
    ),
    "checkpoints#inspect": Setting("info['head.weight'] == ((4, 8), np.float32, 128, None)"),
    "checkpoints#load": _with_pytorch(
        "same(model.body.weight, weights.bfloat16()) and same(part['head.weight'], weights[:, 4:])"
    ),
    "checkpoints#load/2": _with_pytorch(
        "(run.missing, run.unexpected) == (['body.weight'], [])"
        " and same(model.head.weight, weights)"
    ),
    "checkpoints#save": _with_pytorch(
        "gf.inspect('state.safetensors').metadata == {'format': 'pt', 'step': '1200'}"
        " and same(gft.load('state.safetensors')['model.head.weight'], model.head.weight)"
    ),
    "dask#one-machine": Setting(
        "Path('scaled/_SUCCESS').exists()", needs=("distributed",), is_script=True
    ),
    "dask#a-cluster": Setting(
        "Path('data/scaled/_SUCCESS').exists()",
        _dask,
        needs=("distributed",),
        replace={'"/data/': '"data/'} | ({} if HAS_GPU else {'"cuda"': '"cpu"'}),
        is_script=True,
    ),
    "frames": Setting("np.allclose(in_first_frame, [576, 540, 576, 540])", _a_detector),
    "frames#frames-in-flight": Setting("images.shape == (1, 3, 384, 640)", _a_camera),
    "frames#the-batcher": Setting("scores.tolist() == [0, 0, 0]", _a_network),
    "getting-started#put-an-array-on-the-gpu": Setting("np.allclose(back.std(0), 1, atol=1e-3)"),
    "mirror": Setting("np.array_equal(gf.download(d), x) and x[:4].mean() > 75 and x[5, 0] == 1"),
    "python": Setting("x.shape == d.shape == (ROWS, 8)"),
    "python#trees": Setting(
        "on_gpu['layers'][0].dtype == 'float16' and on_gpu['ids'].dtype == 'int64'"
        " and on_gpu['name'] == 'small' and state['layers'][0].sum() == 16"
    ),
    "python#files-and-tables": Setting(
        "x.shape == (2 * ROWS, 2) and np.load('sales.npy').dtype == 'float32'",
        needs=("pyarrow.parquet",),
    ),
    "python#files-and-tables/2": Setting("gf.last_run().bytes == 160"),
    "python#files-and-tables/3": Setting("len(first_rows) == 100", needs=("pyarrow.parquet",)),
    "python#scalers": Setting("row.shape == (2,)"),
    "python#scikit-learn": Setting("model.score(X, y) > 0.9", _a_classifier, needs=("sklearn",)),
    "python#batches": Setting("loss == (2 * ROWS % 4096,) * 2", _a_scaler),
    "python#sharing-with-pytorch-cupy-and-jax": Setting(prepare=_an_upload, needs=("gpu",)),
    "python#resuming-a-loader": Setting("len(rest) == len(loader) - 3 > 0"),
    "python#prefetch": Setting("loss == (10, 10)"),
    "python#map_chunks": Setting("scores.shape == (ROWS,)"),
    "python#for_each_chunk": Setting("histogram.shape == (16,) and histogram.sum() > 0"),
    "python#engines": Setting("abs(gf.download(y).mean()) < 1e-3"),
    "pytorch": Setting(
        "batch['pixels'].dtype == torch.bfloat16 and batch['labels'].dtype == torch.int64"
        " and abs(future.result()['loss'] - 0.5) < 0.01"
    ),
    "pytorch#feed-a-training-loop": _with_pytorch(
        "torch.is_tensor(images) and torch.is_tensor(x) and loss == (2 * ROWS % 4096,) * 2"
    ),
    "pytorch#offload-a-model": _with_pytorch(
        "parked['head.weight'].is_cpu and same(parked['head.weight'], model.head.weight)"
        " and parked['head.weight'].data_ptr() != model.head.weight.data_ptr()"
    ),
    "reports": Setting("Path('run.json').exists() and Path('run.html').exists()"),
    "rows": Setting("(swap[:2] == 1).all() and (gf.download(cache) == 1).all()"),
    "rows/2": _with_pytorch("same(vectors, table[[7, 2, 7]])"),
    "scalers": Setting("scaled.shape == (3,)"),
    "scaling#one-machine": Setting(
        "scaled.shape == x.shape", needs=("gpu",), replace={"[0, 2]": "[0, 0]"}
    ),
    "streams": Setting("np.array_equal(doubled, 2 * x)", needs=("gpu",)),
    "streams#calls-that-do-not-wait": Setting(
        "np.allclose(scaled.std(0), 1, atol=1e-3)", _a_scaler_of_x
    ),
    "streams#cuda-graphs": Setting(
        "np.allclose(static_out.cpu(), scaler.transform(x[:64]), atol=1e-5)",
        _a_scaler_of_x,
        needs=("gpu",),
    ),
    "sending-less#narrower-types": Setting("np.array_equal(gf.download(d), pixels)"),
    "sending-less#packing": Setting("d.shape == packed.shape == (ROWS, 3)"),
    "sending-less#small-readbacks": Setting(
        "half.dtype == 'float16' and abs(image.mean() - 127.5) < 2", _an_upload
    ),
    "sending-less#unified-memory": Setting("a.device == 'cpu' and a.numpy().max() < 1.001"),
}


def names_for(block: str) -> Names:
    names = common_names()
    SETTINGS.get(block, Setting()).prepare(names)
    return names
