"""Find the step at which a file's PSNR or size lands in its window, in few passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .passes import StepChooser, Tally
from .rate_control import RateControl
from .rate_model import RateModel
from .result import Compression
from .sample import MOST_VALUES
from .search import Search
from .tuning import Tuner
from .writing import Writer

NEAR = 1.05
"""Steps this factor apart show the slope."""


@dataclass
class Landing:
    """Closes in on the sample, on a model of the stack, and by writing the file."""

    writer: Writer
    tuner: Tuner
    search: Search
    of_estimate: Callable[[Tally], float]
    of_file: Callable[[Compression], float]
    """Both give the measure that is searched on, in decibels."""
    is_wanted: Callable[[Compression], bool]
    give_up_past: float = math.inf
    """As in `Writer.write`."""

    def run(self) -> None:
        """Until a file is written, or else `search.tried` holds the measures of the misses."""
        self.search.run(lambda step: self.of_estimate(self._estimate(step)), within=1)
        self.tuner.choose_design(self.search.step)
        # A smaller stack is written in the time that an estimate takes.
        if self._values > MOST_VALUES:
            self._steered()
        if not self.writer.written:
            self.by_writing()

    def by_writing(self) -> None:
        def on_file(step: float) -> float:
            measure = self._attempt(step)
            return self.search.aim if self.writer.written else measure

        # Small stacks have ragged curves, and cheap passes.
        self.search.run(on_file, within=0, tries=min(max(8, 2**24 // self._values), 30))

    def _steered(self) -> None:
        """One attempt under rate control, which leaves the search at the best next step."""
        search = self.search
        model = RateModel(self.tuner, self.tuner.scheme(search.step))

        def on_model(step: float) -> float:
            return self.of_estimate(model.from_sample(self._estimate(step), step))

        search.run(on_model, within=0.3, tries=5)
        control = RateControl(
            model, lambda tally: self.of_estimate(tally) - search.aim, search.step, self.tuner.count
        )
        miss = self._attempt(search.step, control.next_step) - search.aim
        if not self.writer.written:
            near = on_model(control.mean_step / NEAR) - on_model(control.mean_step * NEAR)
            search.shift(miss, control.mean_step, -near / math.log(NEAR**2))

    def _estimate(self, step: float) -> Tally:
        return self.tuner.estimate(self.tuner.scheme(step))

    def _attempt(self, step: float, choose_step: StepChooser | None = None) -> float:
        result = self.writer.write(
            self.tuner.scheme(step),
            self.is_wanted,
            choose_step=choose_step,
            give_up_past=self.give_up_past,
        )
        return self.of_file(result)

    @property
    def _values(self) -> int:
        return math.prod(self.writer.survey.stack.shape)
