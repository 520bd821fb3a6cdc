"""Video, through the optional PyAV."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..checks import blame, check_image, require_extra
from ..layout import Layout
from ..lazy import LazyStack
from ..pixels import Pixels

require_extra("av", "video")
import av  # noqa: E402

_SLACK = 0.2
"""The seconds by which a whole file may fall short of the length that it states."""


def open_stack(path: Path, layout: Layout) -> LazyStack:
    return VideoStack(path)


@contextmanager
def _video(path: Path) -> Iterator[tuple[Any, Any]]:
    # Naming the demuxers keeps a playlist in disguise from opening other files or the network.
    options = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,ogg,asf,flv"}
    with av.open(str(path), options=options) as container:
        if not container.streams.video:
            raise ValueError("it holds no video.")
        yield container, container.streams.video[0]


@dataclass
class _Decoder:
    position: int
    frames: Iterator[Any]
    process: int


class _IdleDecoders:
    """Decoders wait where their last read ended: key frames may be hundreds of frames apart."""

    def __init__(self) -> None:
        self._idle: list[_Decoder] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def take(self, earliest: int, latest: int) -> _Decoder | None:
        with self._lock:
            self._idle.sort(key=lambda decoder: -decoder.position)
            for place, decoder in enumerate(self._idle):
                if earliest <= decoder.position <= latest and decoder.process == os.getpid():
                    return self._idle.pop(place)
            del self._idle[:1]  # Makes room for the new one, so there is one a thread at most.
            return None

    def give(self, decoder: _Decoder) -> None:
        with self._lock:
            self._idle.append(decoder)


class VideoStack(LazyStack):
    """Frames are known by their time stamps, where the container's can be trusted."""

    def __init__(self, path: Path) -> None:
        with _video(path) as (container, stream):
            check_image((stream.height, stream.width))
            packets = _index(container, stream)
            # These stamp frames in the order of decoding, which B-frames are not shown in.
            guessed = container.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
        self._stamps, self._keys = None, np.zeros(1, int)
        if not guessed and all(stamp is not None for stamp, _ in packets):
            self._stamps, is_key = np.array(sorted(packets)).T
            self._keys = np.union1d(0, np.flatnonzero(is_key))
        with _video(path) as (container, stream):
            frame = next(container.decode(stream))
            formats = ("gray", "gray16le") if "gray" in frame.format.name else ("rgb24", "rgb48le")
            self._format = formats[frame.format.components[0].bits > 8]
            first = self._pixels(frame)
        self._decoders = _IdleDecoders()
        super().__init__((len(packets), *first.shape), first.dtype, paths=[path])

    def read(self, start: int, stop: int) -> Pixels:
        images = np.empty((stop - start, *self.shape[1:]), self.dtype)
        key = int(self._keys[self._keys <= start][-1])
        decoder = self._decoders.take(key, start) or _Decoder(
            key, _frames(self.paths[0], self._stamps, key), os.getpid()
        )
        with blame(self.paths[0]):
            frames = islice(decoder.frames, start - decoder.position, None)
            for position, image in enumerate(images, start):
                frame = next(frames, None)
                if frame is None or frame.is_corrupt or not self._is_at(frame, position):
                    raise ValueError(f"it is damaged or cut short at frame {position}.")
                image[...] = self._pixels(frame)
        if stop < len(self):
            decoder.position = stop
            self._decoders.give(decoder)
        return images

    def _is_at(self, frame: Any, position: int) -> bool:
        return self._stamps is None or frame.pts == self._stamps[position]

    def _pixels(self, frame: Any) -> Pixels:
        stored: Pixels = frame.to_ndarray(format=self._format)
        return np.rot90(stored, round(frame.rotation / 90))


def _index(container: Any, stream: Any) -> list[tuple[int | None, bool]]:
    """Each frame's time stamp and whether it is a key frame, found without decoding."""
    packets, hidden, end = [], 0, 0.0
    for packet in filter(lambda packet: packet.size, container.demux()):
        end = max(
            end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base
        )
        if packet.stream is stream and packet.is_discard:
            hidden += 1
        elif packet.stream is stream:
            packets.append((packet.pts, packet.is_keyframe))
    match container.format.name.partition(",")[0]:
        case "mov":
            whole = len(packets) + hidden >= stream.frames
        case "avi":
            whole = end + _SLACK >= stream.frames * stream.time_base
        case "matroska":
            whole = end + _SLACK >= (container.duration or 0) / av.time_base
        case _:
            whole = True
    if not whole or not packets:
        raise ValueError(f"it is cut short after {len(packets)} frames.")
    return packets


def _frames(path: Path, stamps: Pixels | None, key: int) -> Iterator[Any]:
    """Decode from a key frame on."""
    with _video(path) as (container, stream):
        if stamps is None or key == 0:
            yield from container.decode(stream)
            return
        back = 0
        while back < 2**40:  # Some containers land after the stamp asked for, so aim further back.
            container.seek(int(stamps[key]) - back, stream=stream)
            frames = container.decode(stream)
            first = next(frames, None)
            if first is not None and first.pts <= stamps[key]:
                yield from (frame for frame in chain([first], frames) if frame.pts >= stamps[key])
                return
            back = 4 * back + int(stamps[key] - stamps[key - 1]) + 1
