"""The examples run. Each checks its own results."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_penguins(capsys):
    runpy.run_path(str(EXAMPLES / "penguins.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "covs: float64[species=3, trait=4, trait=4]" in output
    assert "dim trait (length 4) cannot pair with dim species (length 3)" in output
    assert "float64[simulated=100, trait=4] = multivariate_normal" in output


def test_impute_penguins(capsys):
    runpy.run_path(str(EXAMPLES / "impute_penguins.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    densities = [float(line.split()[-1]) for line in lines if line.startswith("  step")]
    assert densities[0] + 100 < densities[-1]


def test_pymc_penguins(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "pymc_penguins.py"), run_name="__main__")
    rows = {row[0]: row[1:] for row in map(str.split, capsys.readouterr().out.splitlines()) if row}
    # Least squares gives 0.546 for the slope of the Gentoos.
    assert abs(float(rows["kg_per_cm[Gentoo]"][0]) - 0.546) < 0.01
    assert "percent_per_cm[Adelie]" in rows
    assert (tmp_path / "pymc_penguins.png").read_bytes().startswith(b"\x89PNG")
