from tests.request_builders import build_drafter

HEAD = "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B"
LOAD = {"concurrency": 8, "input_tokens": 500, "output_tokens": 300}
DRAFTER = build_drafter(checkpoint=HEAD)


def get_cause_codes(observed):
    return [cause["code"] for cause in observed["diagnosis"]["causes"]]
