"""Milliseconds that aiconfigurator takes, warm, for one drafter at D = 1 to 16.

Run in its own environment.
"""

import logging
import time

from aiconfigurator.cli.api import cli_estimate

# Without a version, every call first looks up the newest, which takes far longer than the estimate.
ENGINE = {"backend_name": "sglang", "backend_version": "0.5.14"}
PARALLELISM = {"tp_size": 8, "moe_tp_size": 8, "moe_ep_size": 1}


def time_sixteen_lengths_ms(input_tokens):
    setup = {**ENGINE, **PARALLELISM, "isl": input_tokens, "osl": 512, "batch_size": 16}
    start = time.perf_counter()
    for length in range(1, 17):
        cli_estimate(
            "deepseek-ai/DeepSeek-R1", "h200_sxm", **setup, nextn=length, nextn_accepted=0.8
        )
    return 1e3 * (time.perf_counter() - start)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(min(time_sixteen_lengths_ms(input_tokens) for input_tokens in range(1000, 1500, 100)))
