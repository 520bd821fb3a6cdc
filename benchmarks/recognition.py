"""Search and recognition. Run as a module, this prints the figures of docs/recognition.md."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from eigenimage import Eigenfaces, Eigenimage, Recognizer, read_stack, write_stack
from eigenimage.recognition.search import Index, nearest

from .harness import Case, command, data, made_up, orl, scratch, script

PERSON = np.arange(400) // 10
SHIFTS = sorted(np.ndindex(11, 11), key=lambda shift: np.hypot(shift[0] - 5, shift[1] - 5))


def cases(size):
    yield from search_cases({"tiny": 200, "usual": 100_000, "large": 1_000_000}[size])
    yield from recognizer_cases(size)
    if size != "large":
        yield from command_cases(5 if size == "tiny" else 40)


def mnist():
    """The 10,000 digits and their labels, or made-up images where they are not at hand."""
    if not data("mnist"):
        return made_up(10_000, 28, 28), np.arange(10_000) % 10
    images, labels = (next(data("mnist").glob(f"*{part}*")) for part in ("images", "labels"))
    stack = read_stack(images, labels=labels)
    return np.asarray(stack), stack.labels


def search_cases(count):
    import faiss

    digits = mnist()[0]
    model = Eigenimage((16, 16)).fit(digits)
    shifted = (np.roll(digits[:9000], np.subtract(shift, 5), (1, 2)) for shift in SHIFTS)
    parts = [model.transform(next(shifted)) for _ in range(-(-count // 9000))]
    gallery, probes = np.concatenate(parts)[:count], model.transform(digits[9000:])

    def flat_index():
        index = faiss.IndexFlatL2(gallery.shape[1])
        index.add(gallery)
        return index

    def agreement(found, peers):
        return f"{np.mean(found.indices == peers['faiss'][1]):.1%} the same rows"

    ours, theirs = Index(gallery), flat_index()
    for asked, k, target in ((probes, 1, 2), (probes, 5, None), (probes[:1], 1, 1)):
        yield Case(
            f"search for {len(asked):,} in {count:,} × 256, k = {k}",
            lambda asked=asked, k=k: ours.search(asked, k),
            {"faiss": lambda asked=asked, k=k: theirs.search(asked, k)},
            target,
            check=agreement,
        )
    yield Case(
        f"index and search for 1,000 in {count:,} × 256",
        lambda: nearest(gallery, probes),
        {"faiss": lambda: flat_index().search(probes, 1)},
        target=None,
        check=agreement,
    )


def peers():
    shrinkage_lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return {
        "PCA + SVC": make_pipeline(PCA(0.95, whiten=True), SVC(kernel="linear")),
        "PCA + LDA": make_pipeline(PCA(0.99), shrinkage_lda),
    }


def recognizer_cases(size):
    images, labels = mnist() if size == "large" else (orl(), PERSON)
    if size == "tiny":
        images, labels = images[:40], labels[:40]
    known = np.arange(len(labels)) % 10 < 5
    flat = images.reshape(len(images), -1).astype(np.float32)
    what = (
        f"fit {known.sum():,} and predict {known.sum():,} of {images.shape[1]} × {images.shape[2]}"
    )

    def job(model, values):
        return lambda: model.fit(values[known], labels[known]).predict(values[~known])

    def errors(ours, others):
        found = {"ours": ours} | others
        wrong = (f"{name} {np.mean(each != labels[~known]):.1%}" for name, each in found.items())
        return f"errors: {', '.join(wrong)}"

    rivals = {name: job(model, flat) for name, model in peers().items()}
    yield Case(f"Recognizer(), {what}", job(Recognizer(), images), rivals, check=errors)
    rival = {"scikit-learn": job(make_pipeline(PCA(16), KNeighborsClassifier(1)), flat)}
    ours = job(Recognizer(Eigenfaces(16)), images)
    yield Case(f"Recognizer(Eigenfaces(16)), {what}", ours, rival, check=errors)


def command_cases(people):
    images, labels = orl()[: 10 * people], PERSON[: 10 * people]
    probe, gallery = scratch(f"probe{people}.tif"), scratch(f"{people}.gallery")
    write_stack(probe, images[:1], overwrite=True)
    Recognizer().fit(images, labels).save(gallery)
    yield Case(
        f"eigenimage identify, one image in {len(images)}",
        command("identify", gallery, probe),
        {"import numpy": script("import numpy")},
        target=1 / 5,
    )
    yield Case(
        f"eigenimage enroll, one image into {len(images)}",
        command("enroll", gallery, probe, "--label", "0"),
        target=None,
    )


def training(labels, k, seed):
    """For each label in sorted order, the first k of a permutation of its images."""
    rng = np.random.default_rng(seed)
    rows = [rng.permutation(np.flatnonzero(labels == label))[:k] for label in np.unique(labels)]
    return np.isin(np.arange(len(labels)), rows)


def print_errors(name, images, labels, k):
    flat = images.reshape(len(images), -1).astype(np.float32)
    models = {"raw pixels": KNeighborsClassifier(1), **peers(), "Recognizer()": Recognizer()}
    splits = [training(labels, k, seed) for seed in range(5)]
    print(f"{name}, {k} a label:", end="")
    for title, model in models.items():
        X = images if isinstance(model, Recognizer) else flat
        right = np.mean([model.fit(X[s], labels[s]).score(X[~s], labels[~s]) for s in splits])
        print(f"  {title} {1 - right:.1%}", end="")
    print()


def print_unknowns(people, k):
    """Enroll some of ORL, and ask about their other images and about ten people left out."""
    shares = []
    for seed in range(50):
        order = np.random.default_rng(seed).permutation(40)
        strangers, members = np.isin(PERSON, order[:10]), np.isin(PERSON, order[-people:])
        known = training(PERSON, k, seed) & members
        found = Recognizer().fit(orl()[known], PERSON[known]).identify(orl())
        labels = np.array([-1 if each.label is None else each.label for each in found])
        shares.append(
            [np.mean(labels[strangers] >= 0), np.mean((labels == PERSON)[members & ~known])]
        )
    (named, right), worst = np.mean(shares, axis=0), np.max(shares, axis=0)[0]
    print(f"{people} people × {k}: strangers {named:.1%} (worst {worst:.0%}), members {right:.1%}")


if __name__ == "__main__":
    from scipy.io import loadmat

    yale, coil = (loadmat(data(name)) for name in ("YaleB_32X32.mat", "COIL20.mat"))
    print_errors("ORL", orl(), PERSON, 5)
    print_errors("Yale B", yale["X"].transpose(2, 0, 1), yale["Y"].ravel(), 10)
    print_errors("COIL-20", coil["X"].reshape(-1, 32, 32).mT, coil["Y"].ravel(), 8)
    print_errors("MNIST", *mnist(), 10)
    for people, k in ((30, 5), (10, 5), (5, 5), (30, 1)):
        print_unknowns(people, k)
