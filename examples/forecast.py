"""How much luminosity will a search need to find a bump, whose mass and size are not known?"""

import numpy as np
from scipy import stats

from hepnest import inference

MASSES = np.linspace(1, 3, 25)  # TeV
SHAPE = {"level": stats.lognorm(0.2), "slope": stats.norm(1.5, 0.1)}


def background(p, luminosity):
    return luminosity * p[:, :1] * 10 * np.exp(-p[:, 1:2] * (MASSES - 1))


def with_bump(p, luminosity):
    return background(p, luminosity) + luminosity * p[:, 2:3] * np.exp(-0.5 * ((MASSES - p[:, 3:]) / 0.08) ** 2)


signal = inference.Model.poisson(SHAPE | {"height": stats.uniform(0, 2), "mass": stats.uniform(1.2, 1.6)}, with_bump)
null = inference.Model.poisson(SHAPE, background)

found = inference.forecast(signal, null, [3, 10, 30, 100, 300], bayes_factor=150, n_data_sets=200, seed=1)
print(found)
print(f"The odds of a discovery are even at {found.design_for(0.5):.0f} per fb")
found.plot("Luminosity [1/fb]", output="forecast.png")
