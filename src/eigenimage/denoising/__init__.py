"""Taking the noise out of a stack, with nothing to tune.

What all images share is set apart first: their mean, and low-rank patterns. The rest is filtered in
small tiles by a Gaussian mixture that is learned from the noisy tiles themselves. Stein's unbiased
risk estimate chooses among the ways of doing that. Read, in order:

1. `denoised.py` and `denoiser.py`: `denoise`, from end to end.
2. `noise.py` and `measuring.py`: the model of the noise, and how it is measured.
3. `mixture.py`, `level.py` and `pyramid.py`: the filter, at one scale and at several.
4. `shared.py` and `local.py`: what is set apart.
5. `planning.py` and `risk.py`: the choices.

Constants that name no other source were set by `python -m benchmarks.noise` for measuring, and
`python -m benchmarks.denoising` for filtering.
"""

from .choices import Choices
from .denoised import Denoised, denoise

__all__ = ["Choices", "Denoised", "denoise"]
