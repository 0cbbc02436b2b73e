"""The built-in fit of training cost and acceptance."""

from functools import cache

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.training.cost import CostFit
from draftwise.core.training.learning_curve import LearningCurve
from draftwise.core.values import Value

TRAINING_FIT_FILE = DATA_DIRECTORY / "training_fit.json"


class TrainingFit(Value):
    cost: CostFit
    curve: LearningCurve


@cache
def load_training_fit() -> TrainingFit:
    return TrainingFit.model_validate_json(TRAINING_FIT_FILE.read_bytes())
