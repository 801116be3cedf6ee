"""Methods that multiply one vector by X and its transpose in turn, from a random start.

In the basis of the singular vectors, each such product multiplies the vector by the spectrum.
"""

from collections.abc import Iterator

import numpy as np

from tfpaper.arrays import Array
from tfpaper.pca.power import unit

from . import gaps


def power_method(products: int, starts: Array) -> gaps.Filter:
    """The vector after so many products."""
    return lambda spectra: starts * spectra**products


def krylov_bases(spectra: Array, starts: Array) -> Iterator[Array]:
    """Orthonormal bases (count, k, rank) of all the power method's vectors so far, as k grows."""
    basis = unit(starts)[:, None]
    while basis.shape[1] < spectra.shape[1]:
        yield basis
        new = (spectra**2 * basis[:, -1])[:, None]
        for _ in range(2):  # once is not enough in floating point
            new = new - new @ basis.mT @ basis
        basis = np.concatenate([basis, unit(new)], 1)
    yield basis


def lanczos_vector(spectra: Array, basis: Array) -> Array:
    """The vector of the most variance in the span of a basis. It has cost two products a row."""
    top = np.linalg.eigh(basis * spectra[:, None] ** 2 @ basis.mT)[1][..., -1]
    return np.einsum("ck,ckr->cr", top, basis)


def lanczos_products(spectra: Array, starts: Array, every: int = 4) -> int:
    """The products after which Lanczos's method resolves these spectra. It looks now and then."""
    for basis in krylov_bases(spectra, starts):
        if basis.shape[1] % every == 0:
            found = gaps.top_share(lanczos_vector(spectra, basis)) >= gaps.ENOUGH
            if found.mean() >= gaps.SHARE:
                break
    return 2 * basis.shape[1]
