"""Download SmolLM3-3B and write it as an 8-bit GGUF file. Usage: convert.py WEIGHTS_FOLDER OUTPUT_FILE

llama.cpp's own converter needs torch, which is a larger download than the result. This one holds one tensor at a time.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that the weights are stored in)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tqdm import tqdm

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name(REPOSITORY.partition("/")[2])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ):
        add(config[key])


def describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ordinary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    added = sorted(tokenizer["added_tokens"], key=lambda token: token["id"])
    if [token["id"] for token in added] != list(range(len(ordinary), len(ordinary) + len(added))):
        sys.exit(f"The tokenizer of {REPOSITORY} has changed: its added tokens no longer follow the others.")
    kinds = [gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_add_bos_token(False)
    writer.add_token_list(ordinary + [token["content"] for token in added])
    writer.add_token_types([gguf.TokenType.NORMAL] * len(ordinary) + kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])


def tensors(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    for shard in SHARDS:
        with safe_open(folder / shard, framework="numpy") as file:
            for name in file.keys():  # noqa: SIM118  (not a dictionary)
                yield name, file.get_tensor(name)


def interleave_halves(weights: np.ndarray, heads: int) -> np.ndarray:
    """Hugging Face rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    order = np.arange(len(weights)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return weights[order.ravel()]


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    layers = config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, layers)
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in tqdm(tensors(folder), "Converting", total=9 * layers + 2, unit="tensor", mininterval=2):
        heads = rotated.get(name.split(".")[-2])
        weights = (interleave_halves(stored, heads) if heads else stored).astype(np.float32)
        target = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def convert(folder: Path, output: Path) -> None:
    for name in ("config.json", "tokenizer.json", *SHARDS):
        hf_hub_download(REPOSITORY, name, local_dir=folder, token=False)
    config = json.loads((folder / "config.json").read_bytes())

    writer = gguf.GGUFWriter(output, "smollm3", use_temp_file=True)
    describe_network(writer, config)
    describe_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()))
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
