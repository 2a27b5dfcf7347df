"""Writes a model for llama.cpp whose tokens are bytes, and which always answers "aaa". Its cache is as real as any."""

import sys

import gguf
import numpy as np

WIDTH, LAYERS, HEADS = 128, 2, 4
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
KINDS = gguf.TokenType

model = gguf.GGUFWriter(sys.argv[1], "llama")
model.add_context_length(16_384)
model.add_embedding_length(WIDTH)
model.add_feed_forward_length(WIDTH)
model.add_block_count(LAYERS)
model.add_head_count(HEADS)
model.add_layer_norm_rms_eps(1e-5)
model.add_tokenizer_model("llama")
model.add_token_list(TOKENS)
model.add_token_scores([0.0] * len(TOKENS))
model.add_token_types([KINDS.UNKNOWN, KINDS.CONTROL, KINDS.CONTROL, *[KINDS.BYTE] * 256, KINDS.NORMAL])

# The layers add nothing to the embedding, so only the row of "a" scores.
output = np.zeros((len(TOKENS), WIDTH), "f4")
output[TOKENS.index("<0x61>")] = 1
model.add_tensor("token_embd.weight", np.ones_like(output))
model.add_tensor("output.weight", output)
for name in ("output_norm", *(f"blk.{layer}.{part}_norm" for layer in range(LAYERS) for part in ("attn", "ffn"))):
    model.add_tensor(f"{name}.weight", np.ones(WIDTH, "f4"))
for layer in range(LAYERS):
    for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.{layer}.{part}.weight", np.zeros((WIDTH, WIDTH), "f4"))

model.write_header_to_file()
model.write_kv_data_to_file()
model.write_tensors_to_file()
model.close()
