"""Saved models and galleries, back as estimators."""

from ..io.container import Container
from ..io.model import Model
from ..io.paths import StrPath
from .base import ImageTransformer
from .methods import ESTIMATORS
from .recognizer import Recognizer


def load(path: StrPath) -> ImageTransformer | Recognizer:
    """Open a saved model as its fitted estimator, or a saved gallery as a `Recognizer`."""
    with Container(path) as container:
        kind = container.kind
    if kind == "gallery":
        return Recognizer.load(path)
    if kind == "compressed":
        raise ValueError(f"{path} holds compressed images, not a model. Open it with read_stack.")
    model = Model.load(path)
    return ESTIMATORS[model.recipe.method]._from_model(model)
