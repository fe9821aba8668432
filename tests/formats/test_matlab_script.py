import pytest

from beamsight.formats.deepverse.matlab_script import MatlabScript
from beamsight.support.errors import BeamsightError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.b = [0:64:255];", [0, 64, 128, 192]),
        ("a.b = 0:3", [0, 1, 2, 3]),
        ("a.b = [1 2, 5 : 6];", [1, 2, 5, 6]),
        ("a.b = [0, 0 -45.04]", [0, 0, -45.04]),
        ("a.b = [[8, 4]; [4, 4]];", [8, 4, 4, 4]),
        ("a.b = [1, ... first\r\n 2,\r\n 3];", [1, 2, 3]),
        ("a.b=.5e1;% a.b = 7;", [5]),
        ("a.b = true;", [1]),
        ("a.b = 1; a.b = 2;", [2]),
        ("a.b = 1;\n%{\na.b = 2;\n%}\n", [1]),
        ("clear; a.c = '50% [of; it'; a.b = 3;", [3]),
        ("a.c = r'D:\\100%'; a.d = pi * [1 2]'; a.b = 3; % it's", [3]),
    ],
)
def test_literals(text, expected):
    assert MatlabScript(text, "config.m").numbers("a.b") == expected


@pytest.mark.parametrize(
    "text",
    [
        "a.b = 50e6 / 1e9;",
        "a.b = 8 - 1;",
        "a.b = [1 2] -1;",
        "a.b = open('marker', 'w');",
        "a.b = [0:1e12];",
        "a.b = [4 4]; a.b(2) = 1;",
        "a.b = [4, 4;",
        "a.c = 1;",
    ],
)
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(BeamsightError, match=r"^config\.m: .*a\.b"):
        MatlabScript(text, "config.m").numbers("a.b")


def test_a_branch_is_refused_since_either_side_could_hold():
    with pytest.raises(BeamsightError, match="expected only assignments"):
        MatlabScript("if wide\n a.b = 1;\nelse\n a.b = 2;\nend", "config.m")


def test_strings_may_span_lines():
    assert MatlabScript('a = ["x_1", \n "y"];', "config.m").identifiers("a") == ["x_1", "y"]
