import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def drawn():
    """Look up what a plot drew by its legend label."""

    def find(ax, start):
        return next(artist for artist in ax.get_children() if str(artist.get_label()).startswith(start))

    return find
