"""Installing and driving MadGraph5_aMC@NLO 3.5.7, from conda-forge. It needs `micromamba` on the PATH."""

import contextlib
import json
import lzma
import os
import re
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import hepnest
from hepnest.beams.pdf import DEFAULT_SET

PREFIX = Path(os.environ.get("MADGRAPH_PREFIX", Path(__file__).parent / "peers" / "madgraph")).resolve()
ENVIRONMENT = os.environ | {
    "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
    "LD_LIBRARY_PATH": str(PREFIX / "lib"),
    "FFLAGS": "-w -fPIC -std=legacy",
    "PYTHONPATH": "",
}
NO_CUTS = {
    **dict.fromkeys(("ptj", "ptb", "pta", "ptl", "drjj", "drbb", "drll", "draa", "draj", "drjl", "drab", "dral"), 0),
    **dict.fromkeys(("etaj", "etab", "etaa", "etal"), -1),
}

MW = hepnest.MatrixElement("t > b w+").parameters["MW"]
HEFT = ("import model sm", "add model hgg_plugin")

_PRINT_M2 = """
      program points
      implicit none
      include 'nexternal.inc'
      real*8 p(0:3, nexternal), m2
      call setpara('param_card.dat')
    1 read(*, *, end=2) p
      call smatrix(p, m2)
      write(*, '(a, es25.17)') 'M2 ', m2
      goto 1
    2 end
"""
# The first calls find the helicities that vanish, and are not timed.
_TIME_M2 = """
      program timer
      implicit none
      include 'nexternal.inc'
      real*8 p(0:3, nexternal, 4096), m2(4096), start, now
      integer n, k, passes
      call setpara('param_card.dat')
      read(*, *) n
      read(*, *) p(:, :, 1:n)
      do k = 1, min(n, 64)
        call smatrix(p(0, 1, k), m2(k))
      end do
      call cpu_time(start)
      passes = 0
    1 do k = 1, n
        call smatrix(p(0, 1, k), m2(k))
      end do
      passes = passes + 1
      call cpu_time(now)
      if (now - start < 0.05) goto 1
      write(*, '(a, es25.17)') 'TIME ', (now - start) / passes / n
      write(*, '(a, es25.17)') ('M2 ', m2(k), k = 1, n)
      end
"""
_FASTEST = "-O3 -march=native -ffast-math"


def install():
    if not (PREFIX / "MG5_aMC").exists():
        tools = ["python=3.11", "numpy", "six", "lhapdf", "fortran-compiler", "cxx-compiler", "make", "bc"]
        subprocess.run(["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", *tools], check=True)
        # By address, which skips declared dependencies that leading order does not need.
        found = subprocess.check_output(["micromamba", "search", "-c", "conda-forge", "--json", "mg5amcnlo=3.5.7"])
        address = json.loads(found)["result"]["pkgs"][0]["url"]
        subprocess.run(["micromamba", "install", "-qy", "-p", PREFIX, address], check=True)
    settings = (
        "auto_update = 0\nautomatic_html_opening = False\nnb_core = 1\nrun_mode = 0\nnotification_center = False\n"
    )
    (PREFIX / "MG5_aMC/input/mg5_configuration.txt").write_text(settings + f"lhapdf_py3 = {PREFIX}/bin/lhapdf-config\n")
    folder = PREFIX / "share/LHAPDF" / DEFAULT_SET
    shutil.copytree(Path(hepnest.__file__).parent / "beams/data" / DEFAULT_SET, folder, dirs_exist_ok=True)
    for packed in folder.glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))


def timed(command, **options):
    """A command's output, and the CPU seconds of it and all that it starts."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _script(folder, lines):
    (Path(folder) / "script").write_text("\n".join(lines) + "\n")
    command = [PREFIX / "bin/python", PREFIX / "MG5_aMC/bin/mg5_aMC", "script"]
    return timed(command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL)


def generate(process, sqrt_s, n, run_card, model=("import model sm",)):
    """σ, its error and the CPU seconds, with both scales at 91.188 GeV and only the cuts of `run_card`."""
    beams = [{"p": 1, "p~": -1}.get(name, 0) for name in process.split()[:2]]
    card = NO_CUTS | {"nevents": n, "ebeam1": sqrt_s / 2, "ebeam2": sqrt_s / 2, "lpp1": beams[0], "lpp2": beams[1]}
    card |= dict.fromkeys(("fixed_ren_scale", "fixed_fac_scale", "fixed_fac_scale1", "fixed_fac_scale2"), True)
    card |= {"use_syst": False} | ({"pdlabel": "lhapdf", "lhaid": 247000} if any(beams) else {})
    card |= {"bwcutoff": 1000, "cut_decays": True} if "," in process else {}
    settings = [f"set {name} {value}" for name, value in (card | run_card).items()]
    with tempfile.TemporaryDirectory() as folder:
        start = [*model, f"generate {process.replace('p p~', 'p p')}", "output run -nojpeg", "launch"]
        log, seconds = _script(folder, [*start, *settings, "done"])
    result = re.search(r"Cross-section :\s+(\S+) \+- (\S+)", log)
    if not result:
        raise RuntimeError(f"MadGraph gave no cross section:\n{log[-3000:]}")
    return float(result[1]), float(result[2]), seconds


def matrix_elements(cases, model=("import model sm",), keep_widths=False):
    """Standalone |M|², with 1/n!, for a dict from processes to their momenta."""
    values = {}
    with tempfile.TemporaryDirectory() as folder:
        outputs = [(f"generate {process}", f"output standalone run{k} -nojpeg") for k, process in enumerate(cases)]
        _script(folder, [*model, *(line for pair in outputs for line in pair)])
        for k, (process, momenta) in enumerate(cases.items()):
            program = _built(Path(folder) / f"run{k}", _PRINT_M2, keep_widths)
            values[process] = _numbers("M2", _run(program, _rows(momenta)))
    return values


@contextlib.contextmanager
def standalone_timer(process):
    """Yields a function from momenta to the CPU seconds of one |M|² and its values, without widths."""
    install()
    with tempfile.TemporaryDirectory() as folder:
        _script(folder, ["import model sm", f"generate {process}", "output standalone run -nojpeg"])
        program = _built(Path(folder) / "run", _TIME_M2, keep_widths=False, flags=_FASTEST)

        def measure(momenta):
            log = _run(program, f"{len(momenta)}\n{_rows(momenta)}")
            return _numbers("TIME", log)[0], _numbers("M2", log)

        yield measure


def _built(run, source, keep_widths, flags=""):
    card = run / "Cards/param_card.dat"
    # The complex-mass scheme takes MW as an input, which the card would round to seven digits.
    card.write_text(re.sub(r"(?m)^( +24) \S+( # MW)", rf"\1 {MW!r}\2", card.read_text()))
    if not keep_widths:
        card.write_text(re.sub(r"(?im)^(DECAY\s+\d+)\s+\S+", r"\1 0.0", card.read_text()))
    (folder,) = run.glob("SubProcesses/P*")
    (folder / "check_sa.f").write_text(source)
    for stale in (*run.rglob("*.o"), *run.rglob("*.a")) if flags else ():  # MadGraph built these without the flags
        stale.unlink()
    environment = ENVIRONMENT | {"FFLAGS": f"{ENVIRONMENT['FFLAGS']} {flags}"}
    log = (
        timed(["make", "-C", run / "Source"], env=environment)[0]
        + timed(["make", "check"], cwd=folder, env=environment)[0]
    )
    if any(flags not in line for line in log.splitlines() if " -c " in line):
        raise RuntimeError(f"MadGraph did not compile with {flags}:\n{log[-3000:]}")
    return folder / "check"


def _run(program, text):
    return timed([program], cwd=program.parent, env=ENVIRONMENT, input=text)[0]


def _rows(momenta):
    return "".join(" ".join(map(repr, point.ravel().tolist())) + "\n" for point in momenta)


def _numbers(label, log):
    return np.array(re.findall(rf"{label} +(\S+)", log), dtype=float)


def save_reference(name, origin, key, entries):
    """As tests/reference/<name>.json, with one entry a line."""
    lines = ",\n  ".join(map(json.dumps, entries))
    text = f'{{\n "origin": "{origin}",\n "{key}": [\n  {lines}\n ]\n}}\n'
    (Path(__file__).parents[1] / f"tests/reference/{name}.json").write_text(text)
