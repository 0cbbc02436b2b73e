"""A tiny tokenizer directory, and request logs in its vocabulary."""

import json

from tests.requirements import require_module

WORDS = ["[UNK]", "<s>", "</s>", "system", "user", "assistant", "tool", "call", "think"]
WORDS += [f"w{number}" for number in range(60)]
TEMPLATE = """{{ bos_token }}{% if tools %} {{ tools[0].name }}{% endif %}
{% for each in messages %}
{% if each.role == 'wizard' %}{{ raise_exception('No such role') }}{% endif %}
 {{ each.role }} {% generation %}{{ each.content }}{% endgeneration %}
{% for call in each.tool_calls %} call {{ call.function.name }} {{ call.function.arguments.a }}
{%- endfor %} </s>
{% endfor %}
{% if add_generation_prompt %} assistant{% endif %}"""


def encode_words(text):
    return [WORDS.index(word) for word in text.split()]


def save_tokenizer(directory, template=TEMPLATE):
    require_module("tokenizers")
    directory.mkdir(exist_ok=True)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    config = {"bos_token": {"content": "<s>"}, "eos_token": " </s>", "chat_template": template}
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
    return directory


def save_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def build_edit_requests(count):
    """Return `count` requests whose output copies the 200-token prompt, except every tenth
    token.
    """
    prompts = [range(1000 * number, 1000 * number + 200) for number in range(count)]
    return [
        {
            "prompt_token_ids": list(prompt),
            "output_token_ids": [token + 500 * (token % 10 == 9) for token in prompt],
        }
        for prompt in prompts
    ]
