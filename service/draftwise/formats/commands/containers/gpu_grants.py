"""Find the settings around an engine that grant it GPUs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import UNKNOWN, Splice, TracedText
from draftwise.formats.commands.text.yaml_edits import remove_members
from draftwise.formats.commands.text.yaml_nodes import YamlNode

_COUNT = re.compile(r"[0-9]{1,6}")
_UNLIMITED = ("all", "-1")
_GPU_RESOURCE = re.compile(r"(?:[\w.-]+/)?gpu|nvidia\.com/mig-[\w.]+")
_DEVICE_VARIABLES = tuple(f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "NVIDIA", "HIP", "ROCR"))
_DOCKER_GPUS = re.compile(r"""count=(?P<count>[^,"]+)|device=(?P<ids>(?:(?!,\w+=)[^"])+)""")
_DOCKER_DEVICE = re.compile(r"\w+\.com/gpu=(?!all)|/dev/nvidia\d|/dev/dri/renderD")
_SBATCH_LINE = re.compile(r"^#SBATCH[ \t][^#\n]*", re.MULTILINE)
_SLURM_GPU_OPTIONS = ("--gpus", "--gpus-per-node", "--gpus-per-task", "-G")
_RANK_OPTIONS = ("-n", "-np", "--np", "--ntasks", "--ntasks-per-node")
_OPTION = re.compile(r"(-G|-n(?=\d)|--?[\w-]+)=?")
_TYPED_COUNT = re.compile(r"(?:[^:,]+:)?([^:,]*)")
_GRES = re.compile(r"\bgpu(?::[^:,]+)??:([^:,]+)(?=,|$)")


class GpuGrant(NamedTuple):
    """One setting that limits the GPUs that an engine can use."""

    name: str
    location: TracedText
    size: int | None
    """The number of GPUs. None if it cannot be known."""
    count_text: TracedText | None = None
    """Present where the grant is a number."""
    device_ids: TracedText | YamlNode | None = None
    """Present where the grant is a list of devices: comma-separated text, or a YAML sequence."""
    counts_ranks: bool = False
    """It counts MPI ranks, which are GPUs only to TensorRT-LLM."""

    def resize(self, size: int) -> list[Splice]:
        """Return the splices that set the grant to `size`. A list of devices can only shrink."""
        if self.count_text:
            return self.count_text.replace(0, len(self.count_text.value), str(size))
        if isinstance(self.device_ids, YamlNode):
            return remove_members(self.device_ids, size, len(self.device_ids.members) - 1)
        if self.device_ids:
            kept = ",".join(self.device_ids.value.split(",")[:size])
            return self.device_ids.replace(0, len(self.device_ids.value), kept)
        return []


def parse_count_grant(name: str, text: TracedText) -> Iterator[GpuGrant]:
    """Yield the grant that `text` gives as a number, unless it is unlimited."""
    if text.value not in _UNLIMITED:
        size = int(text.value) if _COUNT.fullmatch(text.value) else None
        yield GpuGrant(name, text, size, count_text=text)


def find_in_resources(resources: YamlNode | None) -> Iterator[GpuGrant]:
    """Yield the grants in a Kubernetes or Dynamo `resources` mapping."""
    for section in ("limits", "requests"):
        quantities = resources.get(section) if resources else None
        for name, pair in quantities.pairs.items() if quantities else ():
            if _GPU_RESOURCE.fullmatch(name):
                yield from parse_count_grant(f"resources.{section}.{name}", pair.node.text)
    for claim in resources.get_items("claims") if resources else ():
        yield GpuGrant("resources.claims", claim.document.slice(claim.start, claim.end), None)


def find_in_compose_devices(
    devices: Sequence[YamlNode], interpolate: Callable[[TracedText], TracedText]
) -> Iterator[GpuGrant]:
    """Yield the grants in the device requests of a Compose service."""
    for device in devices:
        if count := device.get("count"):
            yield from parse_count_grant("devices.count", interpolate(count.text))
        if (ids := device.get("device_ids")) and ids.items:
            is_known = all("$" not in item.value and "," not in item.value for item in ids.items)
            size = len(ids.items) if is_known else None
            yield GpuGrant("devices.device_ids", ids.items[0].text, size, device_ids=ids)


def find_in_docker_options(options: Sequence[tuple[str, TracedText]]) -> Iterator[GpuGrant]:
    """Yield the grants in the names and values of the options of `docker run`."""
    for text in (value for name, value in options if name == "--gpus"):
        match = _DOCKER_GPUS.search(text.value)
        if match and match["ids"]:
            yield from _parse_list_grant("--gpus", text.slice(*match.span("ids")))
        elif match or not text.value.lstrip('"').startswith("all"):
            yield from parse_count_grant(
                "--gpus", text.slice(*match.span("count")) if match else text
            )
    devices = [
        text for name, text in options if name == "--device" and _DOCKER_DEVICE.match(text.value)
    ]
    if devices:
        yield GpuGrant("--device", devices[0], len(devices))


def find_in_environment(environment: Mapping[str, TracedText]) -> Iterator[GpuGrant]:
    """Yield the grants in variables such as `CUDA_VISIBLE_DEVICES`."""
    for name in _DEVICE_VARIABLES:
        if text := environment.get(name):
            yield from _parse_list_grant(name, text)


def find_in_sbatch_lines(script: TracedText) -> Iterator[GpuGrant]:
    """Yield the grants in the `#SBATCH` directives of `script`."""
    for line in _SBATCH_LINE.finditer(script.value):
        words = re.compile(r"\S+").finditer(script.value, *line.span())
        yield from _find_in_options("#SBATCH", [script.slice(*word.span()) for word in words])


def find_in_launcher(arguments: Sequence[Argument]) -> Iterator[GpuGrant]:
    """Yield the grants in the options of an `srun` or `mpirun` among `arguments`."""
    for index, argument in enumerate(arguments):
        name = argument.value.rpartition("/")[2]
        if name in ("srun", "mpirun", "mpiexec"):
            yield from _find_in_options(name, [word.text for word in arguments[index + 1 :]])
            return


def _find_in_options(program: str, words: Sequence[TracedText]) -> Iterator[GpuGrant]:
    for word, following in zip(words, [*words[1:], None], strict=False):
        option = _OPTION.match(word.value)
        value = word.slice(option.end()) if option and option.end() < len(word.value) else following
        if option is None or value is None:
            continue
        name = f"{program} {option[1]}"
        if option[1] in _RANK_OPTIONS and value.value != "1":
            yield from (g._replace(counts_ranks=True) for g in parse_count_grant(name, value))
        elif (option[1] in _SLURM_GPU_OPTIONS and (count := _TYPED_COUNT.match(value.value))) or (
            option[1] == "--gres" and (count := _GRES.search(value.value))
        ):
            yield from parse_count_grant(name, value.slice(*count.span(1)))
        elif option[1] == "--gres" and ("gpu" in value.value or UNKNOWN in value.value):
            yield GpuGrant(name, value, None)


def _parse_list_grant(name: str, text: TracedText) -> Iterator[GpuGrant]:
    if text.value and text.value not in _UNLIMITED:
        size = text.value.count(",") + 1 if text.is_known else None
        yield GpuGrant(name, text, size, device_ids=text)
