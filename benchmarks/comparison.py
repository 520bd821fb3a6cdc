"""Choosing a method: all six, by PSNR and accuracy, beside a grid search over PCA alone."""

import numpy as np

from eigenimage.evaluation.comparison import compare
from eigenimage.evaluation.settings import RECOGNITION_RANKS

from .harness import Case, command, made_up, orl, scratch

FOLDS = 5


def grid_search(images, labels):
    """One outer fold of scikit-learn's nested search, over the ranks that ours tries."""
    from sklearn.decomposition import PCA
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    flat = images.reshape(len(images), -1).astype(np.float32)
    training, test = next(StratifiedKFold(FOLDS).split(flat, labels))
    ranks = [k for k in RECOGNITION_RANKS if k <= min(flat.shape[1], len(flat) // 2)]
    pipeline = make_pipeline(PCA(random_state=0), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"pca__n_components": ranks}, cv=FOLDS, n_jobs=-1)
    return search.fit(flat[training], labels[training]).score(flat[test], labels[test])


def beside_grid_search(name, images):
    labels, peer = np.arange(len(images)) // 10, "scikit-learn nested grid search, PCA only"
    return Case(
        f"compare, {name}",
        lambda: compare(images, labels, max_images=len(images)),
        {peer: lambda: grid_search(images, labels)},
        scale={peer: FOLDS},
    )


def cases(size):
    if size == "tiny":
        yield beside_grid_search("60 × 23 × 19", made_up(60, 23, 19))
        picture, page = scratch("demo.png"), scratch("demo.html")
        yield Case("`demo`", command("demo", "-o", picture, "--report", page, "--force"))
    elif size == "usual":
        yield beside_grid_search("ORL", orl())
        stack, labels, page = map(scratch, ("compared.npy", "labels.txt", "compared.html"))
        np.save(stack, orl())
        np.savetxt(labels, np.arange(400) // 10, "%d")
        line = command("compare", stack, "--labels", labels, "--report", page, "--force")
        yield Case("`compare --report`, ORL", line)
    else:
        yield beside_grid_search("2,000 × 90 × 75 uint16", made_up(2000, 90, 75, dtype="uint16"))
        many, large = made_up(100_000, 28, 28), made_up(16, 1024, 1024)
        labels = np.arange(len(many)) % 10
        yield Case("compare, a sample of 100,000 × 28 × 28", lambda: compare(many, labels))
        yield Case("compare, 16 × 1024 × 1024", lambda: compare(large))
