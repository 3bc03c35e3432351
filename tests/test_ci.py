import shutil
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_no_skips_fails_a_run_in_which_a_worker_skipped_a_test(tmp_path):
    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "mock_endpoint.py").touch()
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('no data')")
    command = [sys.executable, "-m", "pytest", "-n1", "--no-skips"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "--no-skips does not allow" in result.stdout
