"""Convert request log files to token ids locally."""
