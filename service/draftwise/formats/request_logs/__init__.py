"""Parse logged prompts and completions: chat logs, batch files, ShareGPT and token ids."""
