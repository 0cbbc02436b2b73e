"""The fields that identify the model and the GPU. They carry over from page to page."""

from draftwise.web.form.field import build_input, build_select, build_switch, require, show_only_for

MODEL_FIELDS = (
    build_switch("source", "Model from"),
    *show_only_for(
        ["catalog"],
        require(
            build_input("model", "Model", "text", "Type to search the catalog", wide=True),
            "Choose a model.",
        ),
    ),
    *show_only_for(
        ["config"],
        require(build_input("model.hf_config", "config.json", "json"), "Paste the config.json."),
        build_input(
            "model.name",
            "Name",
            "text",
            "org/model",
            "Optional. It finds published drafters.",
            wide=True,
        ),
        build_input(
            "model.hf_quant_config", "hf_quant_config.json", "json", "If the model has one"
        ),
    ),
    *show_only_for(
        ["command"],
        require(
            build_input(
                "command",
                "Launch command",
                "private",
                "vllm serve Qwen/Qwen3-8B",
                "A script, docker run, Compose or Kubernetes. The server never runs or stores it."
                " A field that you also fill in wins.",
            ),
            "Paste the command that starts your server.",
        ),
        build_input("model", "Its model", "text", "as it says", name="command_model"),
        build_input("server", "Which server", "text", "the only one"),
        require(
            build_input(
                "command_files.name", "File that it reads", "text", "none", name="command_file"
            ),
            command_file_text="Give the file's name, as the command has it.",
        ),
        require(
            build_input("command_files", "That file's text", "private", name="command_file_text"),
            command_file="Paste that file.",
        ),
    ),
)
GPU = require(build_select("gpu", "GPU", {}), "Choose a GPU.")
(BASE_MODEL,) = show_only_for(
    ["catalog", "config"],
    build_input(
        "model.base_model",
        "Base model",
        "text",
        "org/model",
        "For a fine-tune: the model whose drafters may be tried.",
        wide=True,
    ),
)
CARRIED_FIELDS = {field.name: field for field in (*MODEL_FIELDS, BASE_MODEL, GPU)}
