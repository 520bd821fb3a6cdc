"""Saved models and galleries, back as estimators."""

from typing import Any

from ..io.atomic import StrPath
from ..io.container import Container
from ..io.model import Model
from .methods import ESTIMATORS


def load(path: StrPath) -> Any:
    """Open a saved model as its fitted estimator, or a saved gallery as a `Recognizer`."""
    with Container(path) as container:
        kind = container.kind
    if kind == "gallery":
        from .recognizer import Recognizer

        return Recognizer.load(path)
    if kind == "compressed":
        raise ValueError(f"{path} holds compressed images, not a model. Open it with read_stack.")
    model = Model.load(path)
    return ESTIMATORS[model.recipe.method].from_model(model)
