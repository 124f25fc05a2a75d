"""Copy the adapter, head and layout of a checkpoint from `stepgrade train` into the package."""

import argparse
import hashlib
import json
from pathlib import Path

from safetensors.torch import load_file, save

from stepgrade.verifiers.neural.layout import LAYOUT_FILE, Layout
from stepgrade.verifiers.starter.loading import FOLDER, WEIGHTS_FILE


def package(checkpoint: Path, folder: Path) -> None:
    adapter = checkpoint / "adapter"
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    tensors = load_file(adapter / "head.safetensors")
    for name, tensor in load_file(adapter / "adapter_model.safetensors").items():
        tensors[name.removeprefix("base_model.model.")] = tensor
    about = {
        "version": "1",
        "revision": hashlib.sha256(save(tensors)).hexdigest()[:8],
        "base": config["base_model_name_or_path"],
        "layers": str(json.loads((checkpoint / "config.json").read_bytes())["num_hidden_layers"]),
        "scale": str(config["lora_alpha"] / config["r"]),
    }
    (folder / WEIGHTS_FILE).write_bytes(save(tensors, metadata=about))
    Layout.read(checkpoint / LAYOUT_FILE).save(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--into", type=Path, default=FOLDER)
    arguments = parser.parse_args()
    package(arguments.checkpoint, arguments.into)
