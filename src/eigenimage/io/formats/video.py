"""Video, through the optional PyAV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import blame, check_image, require_extra
from ..layout import Layout
from ..lazy import LARGEST_CHUNK, LazyStack
from ..pixels import Pixels

require_extra("av", "video")
import av  # noqa: E402


def open_stack(path: Path, layout: Layout) -> LazyStack:
    return VideoStack(path)


@contextmanager
def _video(path: Path) -> Iterator[tuple[Any, Any]]:
    # Naming the demuxers keeps a playlist in disguise from opening other files or the network.
    options = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,ogg,asf,flv"}
    with av.open(str(path), options=options) as container:
        if not container.streams.video:
            raise ValueError("it holds no video.")
        yield container, container.streams.video[0]


class VideoStack(LazyStack):
    """Frames are known by their time stamps, so a read can start at the key frame before it."""

    def __init__(self, path: Path) -> None:
        with _video(path) as (container, stream):
            check_image((stream.height, stream.width))
            stamps = [
                (p.pts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size
            ]
            if len(stamps) < stream.frames and container.format.name != "avi":
                raise ValueError(
                    f"it is cut short: {len(stamps)} of {stream.frames} frames remain."
                )
            # AVI stamps frames in the order of decoding, which B-frames are not shown in.
            reordered = container.format.name == "avi" and stream.codec_context.has_b_frames
        shown = [stamp for stamp, _, hidden in stamps if not hidden]
        self._stamps = None if reordered or None in shown else np.sort(shown)
        with _video(path) as (container, stream):
            frame = next(container.decode(stream))
            deep = frame.format.components[0].bits > 8
            formats = ("gray", "gray16le") if "gray" in frame.format.name else ("rgb24", "rgb48le")
            self._format = formats[deep]
            first = self._pixels(frame)
        most = max(1, LARGEST_CHUNK // first.nbytes)
        group = math.ceil(len(shown) / max(1, sum(key for _, key, _ in stamps)))
        chunk = most if self._stamps is None else min(most, group)
        super().__init__((len(shown), *first.shape), first.dtype, paths=[path], chunk=chunk)

    def read(self, start: int, stop: int) -> Pixels:
        images = np.empty((stop - start, *self.shape[1:]), self.dtype)
        with blame(self.paths[0]), _video(self.paths[0]) as (container, stream):
            frames = self._frames_from(start, container, stream)
            for position, image in enumerate(images, start):
                frame = next(frames, None)
                stamps = self._stamps
                if (
                    frame is None
                    or frame.is_corrupt
                    or (stamps is not None and frame.pts != stamps[position])
                ):
                    raise ValueError(f"frame {position} is damaged or missing.")
                image[...] = self._pixels(frame)
        return images

    def _frames_from(self, start: int, container: Any, stream: Any) -> Iterator[Any]:
        if self._stamps is None or start == 0:
            return islice(container.decode(stream), start, None)
        stamp = int(self._stamps[start])
        # Some containers land after the frame asked for, so aim ever further back.
        back = 0
        while True:
            container.seek(
                int(self._stamps[max(0, start - back)]) - (back > start) * 2**31, stream=stream
            )
            frames = container.decode(stream)
            first = next(frames, None)
            if back > start or (first is not None and first.pts <= stamp):
                return dropwhile(
                    lambda frame: frame.pts < stamp, chain([first] if first else [], frames)
                )
            back = 4 * back + 4

    def _pixels(self, frame: Any) -> Pixels:
        return np.rot90(frame.to_ndarray(format=self._format), round(frame.rotation / 90))
