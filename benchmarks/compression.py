"""Compression beside other codecs.

`python -m benchmarks compression` times it. `python -m benchmarks.compression` measures sizes on
the real stacks and draws docs/pictures/compression.png.
"""

import io
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from pcodec import ChunkConfig, standalone
from PIL import Image

from eigenimage import compress, decompress, psnr, read_stack

from .denoising import mri
from .harness import Case, command, data, made_up, orl, scratch, script

PICTURE = Path(__file__).parents[1] / "docs/pictures/compression.png"


def pillow(kind, images, quality, **options):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, kind, quality=round(quality), **options)
    return [file.getvalue() for file in files]


def from_pillow(files):
    return np.stack([Image.open(io.BytesIO(file)).convert("L") for file in files])


def mosaic(images, quality):
    count, height, width = images.shape
    rows = images.reshape(count // 20, 20, height, width).swapaxes(1, 2)
    return pillow("AVIF", [rows.reshape(-1, 20 * width)], quality)


def from_mosaic(files, shape):
    return from_pillow(files).reshape(-1, shape[1], 20, shape[2]).swapaxes(1, 2).reshape(shape)


def sperr(images, level):
    return imagecodecs.sperr_encode(images.astype(np.float32), level=level, mode="psnr")


def sperr_level(images, target):
    """SPERR overshoots the PSNR that it is given, so find the level that meets the target."""
    level = target
    for _ in range(3):
        level -= psnr(images, imagecodecs.sperr_decode(sperr(images, level))) - target
    return level


def timed(name, images, target, with_avif=False):
    """SPERR takes the stack as one volume, which gives its smallest files; colour as planes."""
    path = scratch("timed.eig")
    planes = np.concatenate(np.moveaxis(images, 3, 0)) if images.ndim == 4 else images
    planes = planes[0] if len(planes) == 1 else planes
    level = sperr_level(planes[:400], target)
    ours = partial(compress, images, path, psnr=target, overwrite=True)

    def sizes(result, peers):
        return f"{result.bytes:,} bytes; SPERR {len(peers['SPERR']):,}"

    yield Case(f"compress {name}", ours, {"SPERR": partial(sperr, planes, level)}, check=sizes)
    if with_avif:
        avif = {"AVIF": partial(pillow, "AVIF", images[::10], 30)}
        yield Case(f"compress {name}, against AVIF", ours, avif, target=10, scale={"AVIF": 10})
    ours()
    peer = {"SPERR": partial(imagecodecs.sperr_decode, sperr(planes, level))}
    yield Case(f"decompress {name}", partial(decompress, path), peer)


def on_two_threads(function, items):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def lossless(name, images):
    path, encode = scratch("lossless.eig"), imagecodecs.jpegls_encode
    ours = partial(compress, images, path, max_error=0, overwrite=True)

    def sizes(result, peers):
        return f"{result.bytes:,} bytes; JPEG-LS {sum(map(len, peers['JPEG-LS'])):,}"

    peer = {"JPEG-LS": partial(on_two_threads, encode, images)}
    yield Case(f"compress {name}, lossless", ours, peer, target=1, check=sizes)
    ours()
    files = on_two_threads(encode, images)
    peer = {"JPEG-LS": lambda: np.stack(on_two_threads(imagecodecs.jpegls_decode, files))}
    yield Case(f"decompress {name}, lossless", partial(decompress, path), peer, target=1)


def camera_movie(photons, count=128):
    """A still scene of 512 × 512, with an sCMOS camera's gain, offset and read noise."""
    rng, rates = np.random.default_rng(0), made_up(1, 512, 512) / 128 * photons
    counts = rng.poisson(rates, (count, 512, 512))
    return np.rint(2.1 * counts + rng.normal(100, 3, counts.shape)).astype("u2")


def moving_spots(count, side, spots):
    """Photon counts: spots of 2,000 that drift over a background of 0.2."""
    rng = np.random.default_rng(3)
    starts, speeds = rng.uniform(8, side - 8, (spots, 2)), rng.normal(0, 0.7, (spots, 2))
    centres = (starts + speeds * np.arange(count)[:, None, None]) % side
    profiles = np.exp(-((np.arange(side) - centres[..., None]) ** 2) / 18)
    return rng.poisson(0.2 + 2000 * profiles[:, :, 0].mT @ profiles[:, :, 1]).astype("u2")


def commands(name, images, target):
    source, path, output = map(scratch, ("source.npy", "command.eig", "output.npy"))
    theirs = scratch("command.sperr")
    np.save(source, images)
    level = sperr_level(images[:400], target)
    start = "import imagecodecs as c, numpy as np;"
    encode = script(
        f"{start} x = np.load({str(source)!r}).astype('f4');"
        f"open({str(theirs)!r}, 'wb').write(c.sperr_encode(x, level={level}, mode='psnr'))"
    )
    decode = script(
        f"{start} np.save({str(output)!r}, c.sperr_decode(open({str(theirs)!r}, 'rb').read()))"
    )
    ours = command("compress", source, "-o", path, "--psnr", target, "--force")
    yield Case(f"eigenimage compress, {name}", ours, {"SPERR script": encode}, target=None)
    ours(), encode()
    ours = command("decompress", path, "-o", output, "--force")
    yield Case(f"eigenimage decompress, {name}", ours, {"SPERR script": decode}, target=None)


def cases(size):
    if size == "tiny":
        yield from timed("1 × 112 × 92", orl()[:1], 30)
        yield from timed("40 × 37 × 53", made_up(40, 37, 53), 35)
    elif size == "usual":
        yield from timed("ORL", orl(), 30, with_avif=True)
        yield from timed("4 × 1024 × 1024 uint16", made_up(4, 1024, 1024, dtype="uint16"), 40)
        yield from timed("100 × 101 × 131 × 3", made_up(100, 101, 131, 3), 33)
        yield from timed("96 × 512 × 512 of moving spots", moving_spots(96, 512, 12), 40)
        yield from lossless("ORL", orl())
        yield from lossless("128 × 512 × 512 uint16, bright", camera_movie(300))
        yield from lossless("128 × 512 × 512 uint16, dim", camera_movie(5))
        yield from commands("ORL", orl(), 30)
    else:
        images = made_up(4000, 112, 92)
        yield from timed("4,000 × 112 × 92", images, 30)
        yield from commands("4,000 × 112 × 92", images, 30)


def x265(images, crf):
    """Medium, tuned for PSNR, a key frame every 64, and no container. Deep pixels get 12 bits."""
    import av

    scale, kind = (1, "gray") if images.itemsize == 1 else (4095 // images.max(), "gray12le")
    coder, decoder = av.CodecContext.create("libx265", "w"), av.CodecContext.create("hevc", "r")
    (_, coder.height, coder.width), coder.pix_fmt, coder.time_base = (
        images.shape,
        kind,
        Fraction(1, 25),
    )
    settings = f"crf={crf}:keyint=64:info=0:log-level=none"
    coder.options = {"preset": "medium", "tune": "psnr", "x265-params": settings}
    packets = []
    for time, image in enumerate(images.astype(f"u{images.itemsize}") * int(scale)):
        frame = av.VideoFrame.from_ndarray(image, format=kind)
        frame.pts = time
        packets += coder.encode(frame)
    packets += coder.encode(None)
    frames = [frame.to_ndarray() for packet in (*packets, None) for frame in decoder.decode(packet)]
    return sum(packet.size for packet in packets), np.stack(frames) / scale


def codecs(images, targets, is_series):
    """For each codec: its settings, and a function from one to the bytes and decoded images."""
    span, floats = float(np.ptp(images)), images.astype(np.float32)
    levels = np.linspace(min(targets) - 8, max(targets) + 4, 6)

    def ours(level):
        path = scratch("curve.eig")
        return compress(images, path, psnr=level + 2, overwrite=True).bytes, decompress(path)

    def with_sperr(level):
        file = sperr(images, level)
        return len(file), imagecodecs.sperr_decode(file)

    def with_sz3(level):
        file = imagecodecs.sz3_encode(floats, mode="abs", abs=1.7 * span * 10 ** (-level / 20))
        return len(file), imagecodecs.sz3_decode(file, floats.shape, floats.dtype)

    def with_pillow(kind, quality, **options):
        files = pillow(kind, images, quality, **options)
        return sum(map(len, files)), from_pillow(files)

    def with_jpegxl(distance):
        files = [imagecodecs.jpegxl_encode(image, distance=distance) for image in images]
        return sum(map(len, files)), np.stack([imagecodecs.jpegxl_decode(file) for file in files])

    def with_mosaic(quality):
        files = mosaic(images, quality)
        return len(files[0]), from_mosaic(files, images.shape)

    found = {"eigenimage": (levels, ours), "SPERR": (levels, with_sperr), "SZ3": (levels, with_sz3)}
    if is_series:
        return found | {"x265": (range(8, 40, 4), partial(x265, images))}
    return found | {
        "JPEG": ((10, 20, 35, 60, 80, 90), partial(with_pillow, "JPEG", optimize=True)),
        "WebP": ((3, 15, 35, 60, 80), partial(with_pillow, "WEBP")),
        "AVIF": ((20, 35, 50, 65), partial(with_pillow, "AVIF")),
        "JPEG XL": ((12, 7, 4, 2, 1.2), with_jpegxl),
        "AVIF mosaic": ((20, 35, 50, 65), with_mosaic),
    }


def curves(images, *kind):
    """For each codec, the PSNRs and bytes at its settings, with pixels in their own dtype."""
    found = {}
    for name, (settings, run) in codecs(images, *kind).items():
        points = []
        for size, decoded in map(run, settings):
            points.append((psnr(images, np.rint(decoded).clip(images.min(), images.max())), size))
        found[name] = np.array(sorted(points)).T
    return found


def draw(results):
    from matplotlib.figure import Figure

    figure = Figure((10, 6), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    lines = {}
    for axes, (title, (targets, found)) in zip(panels, results.items(), strict=False):
        for name, (decibels, sizes) in found.items():
            style = {"color": "black", "lw": 2.2} if name == "eigenimage" else {"lw": 1.1}
            if name != "eigenimage":
                style["color"] = f"C{[*lines, name].index(name) - 1}"
            dashes = "--" if "mosaic" in name else "-"
            (lines[name],) = axes.plot(sizes / 1000, decibels, dashes, **style)
        low, high = min(targets) - 2, max(targets) + 2 + 3 * (len(targets) == 1)
        widest = 1.5 * np.interp(high, *found["eigenimage"]) / 1000
        axes.set(title=title, xlabel="kB, whole stack", xlim=(0, widest), ylim=(low, high))
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylabel("PSNR, dB")
    panels[-1].axis("off")
    panels[-1].legend(lines.values(), lines, loc="center", frameon=False)
    figure.savefig(PICTURE, dpi=90)
    Image.open(PICTURE).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(PICTURE)


def lossless_sizes(images):
    """Ours, JPEG-LS, pcodec, Blosc-zstd at its best shuffle, and JPEG XL."""
    planes = np.concat(np.moveaxis(images, 3, 0)) if images.ndim == 4 else images
    planes = np.ascontiguousarray(planes, f"u{images.itemsize}")
    blosc = partial(imagecodecs.blosc_encode, images, 5, compressor="zstd")
    yield compress(images, scratch("exact.eig"), max_error=0, overwrite=True).bytes
    yield sum(len(imagecodecs.jpegls_encode(plane)) for plane in planes)
    yield len(standalone.simple_compress(images.ravel(), ChunkConfig(enable_8_bit=True)))
    yield min(len(blosc(shuffle=shuffle)) for shuffle in range(3))
    yield sum(len(imagecodecs.jpegxl_encode(plane, lossless=True)) for plane in planes)


def main():
    if not data("orl"):
        raise SystemExit("Set EIGENIMAGE_DATA to the folder of real image stacks.")
    cropped = np.asarray(read_stack(data("olivettifaces.mat"), key="faces")).astype(np.uint8)
    stacks = {
        "Cropped ORL": (cropped, (30, 35), False),
        "ORL": (orl(), (30, 35), False),
        "Calcium imaging": (read_stack(data("calcium.tif"))[:], (40,), True),
        "Shop video": (read_stack(data("shop.avi"), grey=True)[:], (38,), True),
        "MRI volume": (mri(), (35,), True),
    }
    results = {name: (stack[1], curves(*stack)) for name, stack in stacks.items()}
    for name, (targets, found) in results.items():
        for target in targets:
            ours = compress(stacks[name][0], scratch("exact.eig"), psnr=target, overwrite=True)
            print(f"{name}, {target} dB: eigenimage {ours.bytes:,}", end="")
            for peer, (decibels, sizes) in list(found.items())[1:]:
                size = np.exp(np.interp(target, decibels, np.log(sizes), np.nan, np.nan))
                print(f"; {peer} {round(size, -2):,.0f}", end="")
            print()
    draw(results)
    objects = np.rint(255 * read_stack(data("COIL20.mat"))[:]).astype("u1")
    others = {"COIL": objects, "Two-photon": read_stack(data("two-photon.h5"))[:]}
    others["MNIST"] = read_stack(data("mnist/t10k-images-idx3-ubyte.gz"))[:]
    for name, images in ({name: stack[0] for name, stack in stacks.items()} | others).items():
        print(f"{name}, lossless:", *(f"{size:,}" for size in lossless_sizes(images)), sep=" | ")


if __name__ == "__main__":
    main()
