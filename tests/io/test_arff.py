import pandas as pd
import pytest

from mercer.io import ReadError, read


def test_arff(write):
    data = read(
        write(
            "% note\n@RELATION r\n@attribute 'a b' REAL\n@attribute s string\n@attribute n{0,1}\n"
            "@attribute d date 'yyyy-MM-dd'\n@attribute class {a,A}\n@data\n"
            "1.5, 'it\\'s, so', 1, 2024-01-31, a\n?,?,0,?,A\n{1 \"x, y\", 3 2024-02-01}\n",
            "data.txt",
        )
    )
    assert data.features.astype(object).fillna("?").to_dict("list") == {
        "a b": [1.5, "?", 0],
        "s": ["it's, so", "?", "x, y"],
        "n": ["1", "0", "0"],
        "d": [pd.Timestamp("2024-01-31"), "?", pd.Timestamp("2024-02-01")],
    }
    assert list(data.target) == ["a", "A", "a"]
    with pytest.raises(ReadError, match="row 5 has 'x'"):
        read(write("@relation r\n@attribute a real\n@attribute b real\n@data\nx,1\n", "data.arff"))
