"""fit, transform, reconstruct, components and show."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import Device, Force, Json, Output, Scheduler, not_a_folder
from .output import message, print_record, print_table, spinner
from .reading import Reader, StackPaths, placed, reads_stack

if TYPE_CHECKING:
    from ..core.recipe import Recipe

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", callback=not_a_folder, help="A model that fit wrote.")
]


@reads_stack
def fit(
    stack: StackPaths,
    output: Output,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="eigenimage, glram, twostage, 2dpca, e2dpca, eigenfaces or mpca; "
            "or, with labels, fisherfaces or 2dlda.",
        ),
    ] = "eigenimage",
    components: Annotated[
        str | None,
        Option(
            metavar="RANKS",
            help="Ranks such as 18x18 or 8, a share of the variance such as 0.95, auto or all."
            "  [default: 0.95; auto for twostage and 2dlda, all for fisherfaces]",
        ),
    ] = None,
    r: Annotated[
        int | None, Option("--r", "-r", help="Lines that e2dpca joins.  [default: 2]")
    ] = None,
    direction: Annotated[
        str | None,
        Option(metavar="SIDE", help="rows or columns; for 2dlda also both.  [default: rows; both]"),
    ] = None,
    max_iter: Annotated[
        int | None, Option(help="Most sweeps for glram, twostage and mpca.  [default: 50]")
    ] = None,
    whiten: Annotated[bool, Option("--whiten", help="Give each feature unit variance.")] = False,
    shrinkage: Annotated[
        float | None, Option(help="From 0 to 1, for fisherfaces and 2dlda.  [default: auto; 0.1]")
    ] = None,
    scheduler: Scheduler = None,
    device: Device = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Learn a model from a stack."""
    from ..io.atomic import check_output
    from ..io.model import Model

    options = {"r": r, "direction": direction, "max_iter": max_iter, "shrinkage": shrinkage}
    recipe = _recipe(method, components, **options, whiten=whiten or None)
    images = read(stack)
    check_output(output, overwrite=force, inputs=images.metadata.files)
    with placed(images, scheduler, device) as images, spinner():
        model = Model(recipe, recipe.fit(images), images.metadata.preparation)
    if not model.basis.converged:
        message(f"warning: {model.basis.convergence_warning}")
    if not model.basis.energy:
        message("warning: no two images differ, so the model holds their mean and nothing else.")
    model.save(output, overwrite=force)
    print_record(model.summary, as_json)


@reads_stack
def transform(
    model: ModelPath,
    stack: StackPaths,
    output: Output,
    scheduler: Scheduler = None,
    device: Device = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Write each image's coefficients to a .npy or CSV file."""
    from math import prod

    from ..io.model import Model
    from ..io.tables import write_features

    fitted = Model.load(model)
    images = read(stack, fitted.preparation)
    with placed(images, scheduler, device) as images:
        coefficients = fitted.basis.project(images, lazy=True)
        write_features(output, coefficients, overwrite=force, inputs=[model])
    print_record({"images": len(coefficients), "features": prod(coefficients.shape[1:])}, as_json)


@reads_stack
def reconstruct(
    model: ModelPath,
    stack: StackPaths,
    output: Output,
    floats: Annotated[
        bool, Option("--float", help="Write floats, not rounded to the stack's own type.")
    ] = False,
    residual: Annotated[
        bool, Option("--residual", help="Write what is left, as floats: each image less this.")
    ] = False,
    scheduler: Scheduler = None,
    device: Device = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Rebuild images from a model, and report their PSNR."""
    from ..core.arrays import float_dtype
    from ..core.reconstruction import Reconstruction
    from ..io.model import Model
    from ..io.writing import write_blocks

    fitted = Model.load(model)
    images = read(stack, fitted.preparation)
    with placed(images, scheduler, device) as images:
        dtype = float_dtype(images) if floats or residual else images.dtype
        result = Reconstruction(fitted.basis, images, dtype, residual)
        with result.blocks() as blocks:
            write_blocks(output, images, dtype, blocks, overwrite=force, inputs=[model])
    print_record({"images": len(images), "psnr": result.psnr}, as_json)


def components(
    model: ModelPath,
    output: Output,
    top: Annotated[
        int | None, Option(metavar="K", min=1, help="Only the K of most variance, in that order.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model's components as a stack of maps, in the order of its features."""
    from math import prod

    import numpy as np

    from ..core.components import feature_name, leading_features, map_stack, variances_of
    from ..io.model import Model
    from ..io.writing import write_stack

    basis = Model.load(model).basis
    variances = variances_of(basis)
    features = np.arange(prod(basis.coefficient_shape))
    if top:
        features = leading_features(basis, variances, top)
    write_stack(output, map_stack(basis, features), dtype="f4", overwrite=force, inputs=[model])
    rows = [
        {"map": at, "feature": feature_name(basis, x)} for at, x in enumerate(features.tolist())
    ]
    if variances is not None and basis.energy:
        name = "explained_variance_ratio" if basis.variances_are_exact else "estimated_ratio"
        for row, variance in zip(rows, variances[features], strict=True):
            row[name] = variance / basis.total_variance
    print_table(rows, as_json)


@reads_stack
def show(
    model: ModelPath,
    output: Output,
    stack: Annotated[
        list[Path] | None,
        Argument(metavar="[STACK...]", help="Images to show with their reconstructions."),
    ] = None,
    force: Force = False,
    *,
    read: Reader,
) -> None:
    """Draw a model's mean, basis and spectrum, and for a movie its time courses."""
    from ..io.model import Model
    from ..report.model import model_figure
    from ..report.pictures import save_figure

    fitted = Model.load(model)
    images = read(stack, fitted.preparation) if stack else None
    figure = model_figure(fitted.basis, fitted.recipe.method, images)
    save_figure(
        figure, output, overwrite=force, inputs=[model, *(images.metadata.files if images else ())]
    )


def _recipe(method: str, components: str | None, **options: Any) -> Recipe:
    from ..core.recipe import Recipe

    method = method.lower()
    settings = Recipe(method, {}).settings
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - settings:
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --method {method}.")
    if components is not None:
        given["n_components"] = _components(components.strip().lower())
    return Recipe(method, settings | given)


def _components(text: str) -> int | float | str | tuple[int, ...] | None:
    if text in ("auto", "all"):
        return None if text == "all" else text
    if re.fullmatch(r"\d+(\s*[x×]\s*\d+)*", text):
        ranks = tuple(map(int, re.findall(r"\d+", text)))
        return ranks if len(ranks) > 1 else ranks[0]
    if re.fullmatch(r"\d*\.\d+", text):
        return float(text)
    if re.fullmatch(r"\d+(\.\d+)?\s*%", text):
        return float(text[:-1]) / 100
    raise ValueError(
        "--components takes ranks such as 18x18 or 8, a share such as 0.95, auto or all; "
        f"got {text!r}."
    )
