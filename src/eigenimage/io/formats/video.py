"""Video, through the optional PyAV."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from ...core.metadata import Axis, Metadata
from ...core.pixels import Pixels
from ...core.sources import Source
from ...core.stack import Stack
from ...core.threads import ProcessLock
from ..checks import check_image
from ..options import ReadOptions

_A_FRAME_A_PACKET = {"av1", "ffv1", "h264", "hevc", "vp9"}
"""Beside codecs of key frames alone. Others, such as MPEG-4, have packets that show nothing."""
_SLACK = 0.2
"""The seconds by which a whole file may fall short of the length that it states."""


def open_stack(path: Path, options: ReadOptions) -> Stack:
    options.refuse_array_options()
    video = Video(path)
    return Stack(video, Metadata(axes=(Axis("t", video.shape[0], video.interval),)))


@contextmanager
def _video(path: Path) -> Iterator[tuple[Any, Any]]:
    # Naming the demuxers keeps a playlist in disguise from opening other files or the network.
    options = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,ogg,asf,flv"}
    with av.open(str(path), container_options=options) as container:
        if not container.streams.video:
            raise ValueError("it holds no video.")
        # FFmpeg's threads are not copied by a fork, whose child would wait for them for ever.
        container.streams.video[0].codec_context.thread_count = 1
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
        self._lock = ProcessLock()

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


class Video(Source):
    """Frames are known by their time stamps, where the container's can be trusted."""

    def __init__(self, path: Path) -> None:
        with _video(path) as (container, stream):
            check_image((stream.codec_context.height, stream.codec_context.width))
            index, codec = _index(container, stream), stream.codec_context
            self.interval = float(1 / stream.average_rate) if stream.average_rate else None
            # AVI stamps frames in the order of decoding, which B-frames are not shown in, and
            # the stamps of an .mpg are guessed anew after each seek.
            is_stamped = container.format.name.startswith(("mov", "matroska", "mpegts")) or (
                container.format.name == "avi" and not codec.has_b_frames
            )
            is_counted = codec.codec.intra_only or codec.codec.canonical_name in _A_FRAME_A_PACKET
        with _video(path) as (container, stream):
            frames = container.decode(stream)
            first = next(frames)
            is_counted = is_counted and container.format.name != "mpegts"  # it may start anywhere
            if is_stamped and is_counted and all(stamp is not None for stamp, _ in index):
                index.sort()
            else:
                index = [(frame.pts, frame.key_frame) for frame in chain([first], frames)]
            image = _pixels(first)
        stamps, is_key = np.array(index, float).T
        self._stamps, self._keys = None, np.zeros(1, int)
        if is_stamped and np.all(np.diff(stamps) > 0) and np.isfinite(stamps[0]):
            self._stamps = stamps
            self._keys = np.union1d(0, np.flatnonzero(is_key))
        self._path, self._decoders = path, _IdleDecoders()
        super().__init__((len(index), *image.shape), image.dtype)

    def fill(self, out: Pixels, span: slice) -> None:
        start, stop = span.start, span.stop
        key = int(self._keys[self._keys <= start][-1])
        decoder = self._decoders.take(key, start) or _Decoder(
            key, _frames(self._path, self._stamps, key), os.getpid()
        )
        frames = islice(decoder.frames, start - decoder.position, None)
        for position, image in enumerate(out, start):
            frame = next(frames, None)
            if frame is None or frame.is_corrupt or not self._is_at(frame, position):
                raise ValueError(f"it is damaged or cut short at frame {position}.")
            image[...] = _pixels(frame)
        if stop < self.shape[0]:
            decoder.position = stop
            self._decoders.give(decoder)

    def _is_at(self, frame: Any, position: int) -> bool:
        return self._stamps is None or frame.pts == self._stamps[position]


def _pixels(frame: Any) -> Pixels:
    """The values at their own depth, turned and mirrored as a player shows them."""
    bits = frame.format.components[0].bits
    is_grey = "gray" in frame.format.name
    if bits == 32:
        image: Pixels = frame.to_ndarray()
    elif bits > 8:  # FFmpeg fills 16 bits by shifting, which is undone
        deep = frame.to_ndarray(format="gray16le" if is_grey else "rgb48le", threads=1)
        image = deep >> 16 - bits
    else:
        image = frame.to_ndarray(format="gray" if is_grey else "rgb24", threads=1)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d, *_ = np.frombuffer(matrix, np.int32).tolist()
    image, down, across = (image, d, a) if abs(a) >= abs(b) else (image.swapaxes(0, 1), b, c)
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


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
            if first is not None and first.pts is not None and first.pts <= stamps[key]:
                yield from (frame for frame in chain([first], frames) if frame.pts >= stamps[key])
                return
            back = 4 * back + int(stamps[key] - stamps[key - 1]) + 1
