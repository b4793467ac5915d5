import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedgen.report.plots import curves


@pytest.mark.parametrize("stem", ["fedavg", "WWWWWWWW", "generator=cvae, synthetic=replay"])
def test_a_legend_stays_inside_its_picture(stem):
    trials = {f"{stem}{number}": pd.DataFrame([[0, 1], [1, 2]]) + number for number in range(5)}
    pixels = np.array(Image.open(io.BytesIO(curves("", trials, "round", "loss"))).convert("L"))
    assert pixels[:, [0, -1]].min() == pixels[-1].min() == 255
