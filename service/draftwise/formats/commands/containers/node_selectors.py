"""Read the GPU product that a pod's node selector or node affinity requires."""

import re

from draftwise.formats.commands.text.yaml_nodes import YamlNode

# The node labels of NVIDIA's and AMD's operators, GKE, EKS, Karpenter and CoreWeave.
_PRODUCT_LABEL = re.compile(
    r"(nvidia|amd)\.com/gpu\.product(-name)?|(.*[/-])?accelerator|.*/instance-gpu-name"
    r"|gpu\.nvidia\.com/(class|model)"
)
_REQUIRED_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def find_gpu_product(pod: YamlNode) -> str | None:
    """Return the value of the GPU label that `pod` requires, or None if it allows several."""
    selector = pod.get("nodeSelector")
    for label, pair in selector.pairs.items() if selector else ():
        if _PRODUCT_LABEL.fullmatch(label):
            return pair.node.value or None
    terms = (pod.get(*_REQUIRED_AFFINITY) or pod).get_items("nodeSelectorTerms")
    products = {
        value.value
        for term in terms
        for expression in term.get_items("matchExpressions")
        if _PRODUCT_LABEL.fullmatch(expression.get_string("key"))
        and expression.get_string("operator") == "In"
        for value in expression.get_items("values")
    }
    return products.pop() if len(products) == 1 else None
