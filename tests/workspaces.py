"""Small HistFactory workspaces, and pyhf's view of them."""

import warnings

import numpy as np

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import pyhf


def modifier(kind, name, data=None):
    return {"type": kind, "name": name, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def workspace(channels, observations, *settings):
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": name, "data": list(data)} for name, data in observations.items()],
        "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": list(settings)}}],
        "version": "1.0.0",
    }


MU = modifier("normfactor", "mu")
LUMI = {"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}


def counting(signal, background, observed, *modifiers):
    samples = [sample("signal", signal, MU), sample("background", background, *modifiers)]
    return workspace({"region": samples}, {"region": observed})


def every_modifier(scale=1.0):
    """Two channels that share a staterror, a shapefactor, and a parameter between a normsys and a histosys."""

    def sized(*values):
        return [scale * value for value in values]

    def shift(name, low, high):
        return modifier("histosys", name, {"lo_data": sized(*low), "hi_data": sized(*high)})

    lumi, fakes = modifier("lumi", "lumi"), modifier("shapefactor", "fakes")
    jes, theory = (
        modifier("normsys", "jes", {"lo": 0.9, "hi": 1.15}),
        modifier("normsys", "pdf", {"lo": 1.1, "hi": 0.8}),
    )
    top, stat = modifier("normfactor", "top"), modifier("staterror", "stat", sized(3, 2, 0))
    channels = {
        "search": [
            sample("signal", sized(4, 12, 7), MU, lumi, theory, shift("jes", (6, 11, 5), (3, 12, 9))),
            sample("top", sized(60, 35, 12), top, lumi, jes, stat, shift("jes", (66, 34, 9), (56, 37, 14))),
            sample("diboson", sized(10, 6, 0), modifier("shapesys", "diboson", sized(2, 3, 0)), theory),
            sample("fakes", sized(5, 3, 2), fakes),
        ],
        "control": [
            sample("top", sized(300, 200, 100), top, lumi, stat, shift("shower", (290, 205, 108), (315, 198, 90))),
            sample("fakes", sized(40, 30, 20), fakes),
        ],
        "loose": [sample("fakes", sized(200, 150, 90), fakes, modifier("normsys", "held", {"lo": 0.9, "hi": 1.1}))],
    }
    counts = {"search": (85, 66, 29), "control": (360, 241, 119), "loose": (190, 170, 101)}
    observed = {name: np.round(sized(*values)).tolist() for name, values in counts.items()}
    spec = workspace(channels, observed, LUMI, {"name": "held", "fixed": True, "inits": [0.4]})
    other = {"poi": "mu", "parameters": [LUMI | {"fixed": True}, {"name": "jes", "auxdata": [0.7]}]}
    spec["measurements"].append({"name": "other", "config": other})
    return spec


def random_workspace(events, rng):
    """Up to 6 bins, two backgrounds, and systematics of about 20% that are often lopsided. The signal is about 3σ."""
    n_bins, samples = rng.integers(1, 7), []
    for name in ("a", "b"):
        nominal, modifiers = events / 2 * rng.lognormal(0, 0.7, n_bins), []
        for k in rng.choice(4, rng.integers(1, 4), replace=False):
            up = rng.normal(0, 0.2, n_bins if k % 2 else 1)
            low, high = np.exp([-up * rng.normal(0.8, 0.6, len(up)), up])
            shifted = {"lo_data": (nominal * low).tolist(), "hi_data": (nominal * high).tolist()}
            kind, data = ("histosys", shifted) if k % 2 else ("normsys", {"lo": low[0], "hi": high[0]})
            modifiers.append(modifier(kind, f"alpha{k}", data))
        errors = (nominal * rng.uniform(0.05, 0.6)).tolist()
        more = ("staterror", "stat", errors), ("shapesys", f"off_{name}", errors), ("normfactor", "k")
        modifiers += [modifier(*more[k]) for k in rng.integers(4, size=1) if k < 2 + (n_bins > 2)]
        samples.append(sample(name, nominal.tolist(), *modifiers))
    total = np.sum([each["data"] for each in samples], axis=0)
    signal = sample("signal", (3 * np.sqrt(total + 1 + 0.04 * total**2) * rng.dirichlet([1] * n_bins)).tolist(), MU)
    return workspace({"region": [signal, *samples]}, {"region": rng.poisson(total).tolist()})


def with_signal(spec, strength, rng):
    """A random workspace, with its counts drawn again."""
    means = [strength, 1, 1] @ np.array([each["data"] for each in spec["channels"][0]["samples"]])
    spec["observations"][0]["data"] = rng.poisson(means).tolist()
    return spec


def pyhf_model(spec, measurement=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = pyhf.Workspace(spec)
        model = parsed.model(measurement_name=measurement or parsed.measurement_names[0])
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-11))
    bounds = model.config.suggested_bounds()
    bounds[model.config.poi_index] = (0, 100)
    return model, parsed.data(model), bounds


def pyhf_q0(spec, measurement=None):
    model, data, bounds = pyhf_model(spec, measurement)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        settings = model.config.suggested_init(), bounds, model.config.suggested_fixed()
        return float(pyhf.infer.test_statistics.q0(0.0, data, model, *settings))


def pyhf_cls(spec, strength):
    """Observed, and then expected from −2σ to 2σ."""
    model, data, bounds = pyhf_model(spec)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        observed, expected = pyhf.infer.hypotest(strength, data, model, par_bounds=bounds, return_expected_set=True)
    return np.array([observed, *expected])
