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


def print_unknowns(name, images, labels, enrolled, k, draws):
    """Enroll k images of some labels, and ask about their other images and about the others'."""
    shares = []
    for seed in range(100, 100 + draws):
        rng = np.random.default_rng(seed)
        members = np.isin(labels, rng.permutation(np.unique(labels))[:enrolled])
        known = training(labels, k, seed) & members
        if name == "COIL-20, every 30°":
            known = (np.arange(len(labels)) % 6 == seed % 6) & members
        asked = [
            rng.permutation(np.flatnonzero(each))[:300] for each in (~members, members & ~known)
        ]
        people = Recognizer().fit(images[known], labels[known])
        strangers, named = ([x.label for x in people.identify(images[rows])] for rows in asked)
        right = np.mean(np.array(named, object) == labels[asked[1]])
        shares.append(
            [np.mean([x is not None for x in strangers]), right, people.members_named_ or np.nan]
        )
    (named, right, expected), worst = np.mean(shares, axis=0), np.max(shares, axis=0)[0]
    promised = "" if np.isnan(expected) else f"{expected:.0%}"
    print(f"{name}, {enrolled} × {k} | {named:.1%} | {worst:.0%} | {right:.1%} | {promised}")


def main():
    from scipy.io import loadmat

    yale, coil = (loadmat(data(name)) for name in ("YaleB_32X32.mat", "COIL20.mat"))
    yale = yale["X"].transpose(2, 0, 1), yale["Y"].ravel()
    coil = coil["X"].reshape(-1, 32, 32).mT, coil["Y"].ravel()
    for name, stack, *size in [
        ("ORL", (orl(), PERSON), 30, 5, 30),
        ("Yale B", yale, 28, 10, 10),
        ("COIL-20, every 30°", coil, 15, 12, 40),
        ("MNIST", mnist(), 8, 50, 10),
        *(("ORL", (orl(), PERSON), people, 5, 30) for people in (10, 5, 4, 2, 1)),
        ("ORL", (orl(), PERSON), 30, 1, 20),
    ]:
        print_unknowns(name, *stack, *size)
    print_errors("ORL", orl(), PERSON, 5)
    print_errors("Yale B", *yale, 10)
    print_errors("COIL-20", *coil, 8)
    print_errors("MNIST", *mnist(), 10)


if __name__ == "__main__":
    main()
