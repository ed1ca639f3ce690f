import pytest


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a file, exactly as given."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
