"""Parse request traces: Mooncake, Azure, BurstGPT, AgentX, and plain CSV or JSON Lines."""

from draftwise.formats.json_stream import starts_with_json_object
from draftwise.formats.reports.text import normalize_text
from draftwise.formats.traces.csv_trace import read_csv_trace
from draftwise.formats.traces.json_trace import read_json_trace
from draftwise.formats.traces.rows import ParsedTrace


def read_trace(text: str, block_tokens: int) -> ParsedTrace:
    """Parse `text` as JSON or CSV. `block_tokens` applies unless the trace has `block_size`."""
    text = normalize_text(text)
    return (read_json_trace if starts_with_json_object(text) else read_csv_trace)(
        text, block_tokens
    )
