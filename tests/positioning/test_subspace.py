import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from mimolearn.positioning import Subspace


@given(st.integers(1, 12), st.integers(1, 12), st.booleans())
def test_errors_are_those_of_the_reconstructions(rows, width, center):
    rss = np.random.default_rng(rows).normal(-80, 10, (rows, width))
    subspace = Subspace(rss, center=center)
    counts = range(1, min(rows, width) + 1)
    direct = [((rss - subspace.reconstruct(rss, count)) ** 2).sum() for count in counts]
    energy = ((rss - center * rss.mean(axis=0)) ** 2).sum()
    assert_allclose(subspace.reconstruction_errors(), [energy, *direct], atol=1e-8)


def test_uncentred_projects_on_eigenvectors_of_the_second_moment():
    rss, queries = np.random.default_rng(0).normal(-80, 10, (2, 50, 6))
    values, vectors = np.linalg.eigh(rss.T @ rss)
    subspace = Subspace(rss)
    assert_allclose(subspace.singular_values**2, values[::-1])
    assert_allclose(subspace.reconstruct(queries, 2), queries @ vectors[:, -2:] @ vectors[:, -2:].T)


@pytest.mark.parametrize("n_components", [1, 4, 0.5, 0.95])
def test_centred_equals_pca(n_components):
    rss, queries = np.random.default_rng(0).normal(-80, np.arange(1, 9), (2, 50, 8))
    pca = PCA(n_components).fit(rss)
    assert_allclose(
        Subspace(rss, center=True).reconstruct(queries, n_components),
        pca.inverse_transform(pca.transform(queries)),
    )


@pytest.mark.parametrize("n_components", [0, 4, 1.0, 2.5, np.nan, "2"])
def test_bad_counts_are_refused(n_components):
    with pytest.raises(ValueError, match="n_components"):
        Subspace(np.eye(3)).count(n_components)
