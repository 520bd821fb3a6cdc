"""What `denoise` found and chose, in the units of the images."""

from dataclasses import dataclass

from .planning import Plan


@dataclass(frozen=True)
class Choices:
    """For grey images, or for one principal colour.

    Attributes
    ----------
    noise : str
        "none", "white" or "correlated"; and then "photon" if its variance follows the brightness,
        or "by image" if each image has a level of its own.
    sigma : float
        Its standard deviation, at a typical brightness.
    gain : float
        How fast its variance grows with the brightness: a camera's levels per photon.
    shared : str
        What was learned from all the images together.
    frames : int
        How many consecutive images a tile spans; 0 if nothing is done.
    scales : int
        At how many sizes the images are denoised.
    """

    noise: str = "none"
    sigma: float = 0.0
    gain: float = 0.0
    shared: str = "nothing"
    frames: int = 0
    scales: int = 0

    @classmethod
    def of(cls, plan: Plan | None, unit: float) -> Choices:
        if plan is None:
            return cls()
        noise = plan.noise
        kind = "correlated" if noise.is_correlated else "white"
        shared = "nothing"
        if plan.shared:
            k = len(plan.shared.eigenimages)
            shared = f"mean and {k} eigenimage{'s' * (k > 1)}" if k else "mean"
            shared += " and local patterns" * bool(plan.shared.local)
        return cls(
            kind + ", photon" * bool(noise.slope) + ", by image" * noise.by_image,
            noise.variance**0.5 * unit,
            noise.variance * noise.slope * unit,
            shared,
            plan.depth,
            len(plan.pyramid.levels),
        )
