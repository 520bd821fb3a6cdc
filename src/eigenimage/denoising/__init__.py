"""Take the noise out of a stack, with nothing to tune."""

from .choices import Choices
from .denoised import Denoised, denoise

__all__ = ["Choices", "Denoised", "denoise"]
