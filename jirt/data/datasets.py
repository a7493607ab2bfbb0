"""Published tables to try jirt on."""

import numpy as np
import pandas as pd

_LSAT7 = "12 19 1 7 3 19 3 17 10 5 3 7 7 23 8 28 7 39 11 34 14 51 15 90 6 25 7 35 18 136 32 308"


def lsat7() -> pd.DataFrame:
    """Right (1) and wrong (0) answers of 1,000 people to five items from section 7 of the Law School Admission Test.

    From Bock and Lieberman (1970), Fitting a response model for n dichotomously scored items, Psychometrika 35.
    """
    patterns = [[int(digit) for digit in f"{number:05b}"] for number in range(32)]
    rows = np.repeat(patterns, list(map(int, _LSAT7.split())), axis=0)
    return pd.DataFrame(rows, columns=[f"q{j}" for j in range(1, 6)])
