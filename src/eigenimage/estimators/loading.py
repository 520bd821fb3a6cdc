"""Saved models and galleries, back as estimators."""

from ..io.container import Container
from ..io.model import Model
from ..io.paths import StrPath
from .base import ImageTransformer
from .methods import ESTIMATORS
from .recognizer import Recognizer


def load(path: StrPath) -> ImageTransformer | Recognizer:
    """Open a saved model or gallery. Nothing in the file is run.

    Parameters
    ----------
    path : path
        What ``save``, ``eigenimage fit`` or ``eigenimage enroll`` wrote, in any release.

    Returns
    -------
    estimator
        The fitted method, or for a gallery a `Recognizer`.

    References
    ----------
    The formats are specified in docs/formats.md.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Eigenimage, load
    >>> Eigenimage((4, 3)).fit(load_digits().images).save("digits.model")
    >>> load("digits.model")
    Eigenimage(n_components=(4, 3))
    """
    with Container(path) as container:
        kind = container.kind
    if kind == "gallery":
        return Recognizer.load(path)
    if kind == "compressed":
        raise ValueError(f"{path} holds compressed images, not a model. Open it with read_stack.")
    model = Model.load(path)
    return ESTIMATORS[model.recipe.method]._from_model(model)
