import matplotlib
import pytest
from threadpoolctl import threadpool_limits

matplotlib.use("agg")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Test workers already fill the cores."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
