"""A number in a file of each format that compiled code reads."""

from pathlib import Path

import catboost
import h5py
import onnx
import pandas as pd
import torch
import xgboost
from safetensors.torch import save_file

# The file, what to import, and the expression that reads the number.
COMPILED = {
    "catboost": ("gain.cbm", "import catboost", "catboost.CatBoost().load_model('gain.cbm').tree_count_"),
    "export": ("gain.pt2", "import torch", "torch.export.load('gain.pt2').state_dict['weight'].item()"),
    "h5py": ("gain.h5", "import h5py", "h5py.File('gain.h5')['g'][()]"),
    "jit": ("gain.jit", "import torch", "torch.jit.load('gain.jit').weight.item()"),
    "onnx": ("gain.onnx", "import onnxruntime", "onnxruntime.InferenceSession('gain.onnx').run([], {})[0]"),
    "parquet": ("gain.parquet", "import pandas", "pandas.read_parquet('gain.parquet')['g'][0]"),
    "safetensors": ("gain.st", "import safetensors.torch", "safetensors.torch.load_file('gain.st')['g']"),
    "xgboost": ("gain.ubj", "import xgboost", "xgboost.Booster(model_file='gain.ubj').num_boosted_rounds()"),
}


def write_gain(name, value):
    name = str(name)
    match Path(name).suffix:
        case ".cbm":
            model = catboost.CatBoostRegressor(value, verbose=0, allow_writing_files=False)
            model.fit([[0], [1]], [0, 1]).save_model(name)
        case ".h5":
            with h5py.File(name, "w") as file:
                file["g"] = value
        case ".jit":
            torch.jit.script(torch.nn.PReLU(init=value)).save(name)
        case ".onnx":
            graph = f"gain () => (float g) {{ g = Constant <value_float = {value}.0> () }}"
            onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), name)
        case ".parquet":
            pd.DataFrame({"g": [value]}).to_parquet(name)
        case ".pt":
            torch.save({"g": torch.tensor(value)}, name)
        case ".pt2":
            torch.export.save(torch.export.export(torch.nn.PReLU(init=value), (torch.ones(1),)), name)
        case ".py":
            Path(name).write_text(f"G = {value}")
        case ".st":
            save_file({"g": torch.tensor(value)}, name)
        case ".ubj":
            xgboost.XGBRegressor(n_estimators=value).fit([[0], [1]], [0, 1]).save_model(name)
        case _:
            Path(name).write_text(str(value))
