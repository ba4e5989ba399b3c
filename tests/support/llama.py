"""llama.cpp's own server on loopback, running a model of a few kilobytes that is written for the test.

The server is real: its keys, chat templates, tool calls, JSON grammars, token counts and errors. Only the
model's replies are scripted, so that a test neither downloads a model nor depends on its whims.
"""

from contextlib import contextmanager

import gguf
import httpx
import numpy as np

from tests.support.programs import require
from tests.support.servers import free_ports, serving
from tests.support.waiting import wait_for

KEY = "llama-0123456789abcdef"
CONTEXT_TOKENS = 2048
WIDTH = 32
PRECEDENCE = 100.0  # of each rule over the one before
_OTHER, _REPLIED, _FIRST_CUE = range(3)  # places in an embedding

_TEMPLATE = """\
{% if tools %}<system>{{ tools | tojson }}</system>{% endif %}\
{% for message in messages %}<{{ message.role }}>{{ message.content or "" }}\
{% for call in message.tool_calls or [] %}\
<call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</call>\
{% endfor %}</{{ message.role }}>{% endfor %}\
{% if add_generation_prompt %}<assistant>{% endif %}"""


@contextmanager
def llama_server(folder, rules):
    """Yields the API's base. Its reply is that of the last rule whose key is anywhere in the prompt."""
    program, [port] = require("llama-server"), free_ports(1)
    _write_model(model := folder / "scripted.gguf", rules)
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", port, "--api-key", KEY]
    command += ["--ctx-size", CONTEXT_TOKENS, "--parallel", 1, "--threads", 1, "--top-k", 1]
    with serving([*command, "--jinja", "--no-webui", "--offline", "--log-disable"], port):
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: httpx.get(f"{url}/health", trust_env=False).is_success, 60)
        yield f"{url}/v1"


def _write_model(file, rules):
    """Each key and each reply is one token. Attention averages the prompt, and so shows which keys it has."""
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= dict.fromkeys([*rules, *rules.values()], kinds.USER_DEFINED)
    number = list(tokens).index
    embeddings, output = np.zeros((2, len(tokens), WIDTH), np.float32)
    embeddings[:, _OTHER] = 1
    for rank, (key, reply) in enumerate(rules.items()):
        embeddings[number(key), _FIRST_CUE + rank] = embeddings[number(reply), _REPLIED] = 1
        output[number(reply), _FIRST_CUE + rank] = PRECEDENCE**rank
    output[number("</s>"), _REPLIED] = PRECEDENCE ** len(rules)
    cues = np.diag(np.arange(WIDTH) >= _FIRST_CUE).astype(np.float32)
    nothing, unscaled = np.zeros((WIDTH, WIDTH), np.float32), np.ones(WIDTH, np.float32)
    tensors = {"token_embd": embeddings, "output": output, "blk.0.attn_v": cues, "blk.0.attn_output": cues}
    tensors |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), unscaled)
    tensors |= {f"blk.0.{name}": nothing for name in ("attn_q", "attn_k", "ffn_gate", "ffn_up", "ffn_down")}

    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_chat_template(_TEMPLATE)
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
