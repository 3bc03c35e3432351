import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from support import ROOT


def test_the_package_declares_what_it_and_its_lessons_import_and_no_more():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    files = [*ROOT.glob("helpers/**/*.py"), *ROOT.glob("notebooks/*.py")]
    source = "\n".join(path.read_text(encoding="utf-8") for path in files)
    modules = set(re.findall(r"(?m)^ *(?:from|import) (\w+)", source)) - {"ptclab"}
    owners = packages_distributions()
    imported = {name.lower().replace("_", "-") for each in modules for name in owners.get(each, [])}
    assert imported | {"jupyterlab"} == declared


@pytest.mark.slow
def test_no_skips_fails_a_run_in_which_a_worker_skipped_a_test(tmp_path):
    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "mock_endpoint.py").touch()
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('no data')")
    command = [sys.executable, "-m", "pytest", "-n1", "--no-skips"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "--no-skips does not allow" in result.stdout
