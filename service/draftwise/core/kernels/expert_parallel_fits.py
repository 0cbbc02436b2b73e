"""Fits to the tables of aiconfigurator-core 0.12.0 (NVIDIA, Apache-2.0).

`python -m tools.calibrations.expert_parallel WHEEL` writes this file.
"""

from draftwise.core.kernels.all_to_all import AllToAllFit
from draftwise.core.kernels.moe import MoeFit

ALL_TO_ALL = {
    "hopper": AllToAllFit(
        source="DeepEP's low-latency mode in one node of h200-sxm",
        latency_us=20.4445,
        doubling_us=0.0024,
        link_efficiency=0.512,
        sharpness=1.0,
    ),
    "blackwell": AllToAllFit(
        source="DeepEP's low-latency mode in one node of gb200",
        latency_us=30.4685,
        doubling_us=0.4821,
        link_efficiency=0.5706,
        sharpness=1.0,
    ),
    "one_sided": AllToAllFit(
        source="TensorRT-LLM's one-sided NVLink kernels on 2 to 64 gb200",
        latency_us=29.6587,
        doubling_us=5.9929,
        link_efficiency=0.597,
        sharpness=1.1665,
    ),
    "network": AllToAllFit(
        source="DeepEP's low-latency mode on 2 to 8 nodes of h200-sxm",
        latency_us=46.1694,
        doubling_us=4.661,
        link_efficiency=0.9199,
        sharpness=1.0161,
    ),
    "bulk": AllToAllFit(
        source="DeepEP's normal mode on 2 to 8 Hopper nodes",
        latency_us=149.6396,
        doubling_us=57.6963,
        link_efficiency=0.5973,
        sharpness=1.0,
    ),
}

DISPATCHED_EXPERTS = {
    "sglang sm90 fp8_block": MoeFit(
        source="sglang 0.5.10 on h200-sxm",
        launch_us=18.0167,
        memory_efficiency=0.8442,
        compute_efficiency=0.3591,
        sharpness=2.1883,
        empty_rows=6.159,
        width_padding=0.5,
        width_overhead=16.0,
        walk_us=1.5789,
        row_passes=1.4643,
        slot_passes=0.0,
        token_passes=0.0,
        sort_us=0.7551,
    ),
    "sglang sm100 fp8_block": MoeFit(
        source="sglang 0.5.10 on gb200",
        launch_us=20.2137,
        memory_efficiency=0.766,
        compute_efficiency=0.2485,
        sharpness=1.8117,
        empty_rows=4.2728,
        width_padding=0.5,
        width_overhead=16.0,
        walk_us=1.6007,
        row_passes=0.7973,
        slot_passes=0.0,
        token_passes=0.0,
        sort_us=0.0,
    ),
    "trtllm sm90 fp8_block": MoeFit(
        source="trtllm 1.3.0rc10 on h200-sxm",
        launch_us=29.9126,
        memory_efficiency=0.9502,
        compute_efficiency=0.387,
        sharpness=1.0041,
        empty_rows=0.0,
        width_padding=0.5,
        width_overhead=16.0,
        walk_us=15.7913,
        row_passes=24.0,
        slot_passes=0.0,
        token_passes=0.0,
        sort_us=0.0,
    ),
    "trtllm sm100 nvfp4": MoeFit(
        source="trtllm 1.3.0rc10 on gb200",
        launch_us=45.8278,
        memory_efficiency=0.894,
        compute_efficiency=1.0,
        sharpness=1.496,
        empty_rows=0.0,
        width_padding=0.5,
        width_overhead=16.0,
        walk_us=14.8855,
        row_passes=21.6186,
        slot_passes=0.0,
        token_passes=0.0,
        sort_us=0.0,
    ),
}
