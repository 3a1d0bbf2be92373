"""Running the osrank command as a user would."""

import contextlib
import io
import subprocess
import sys

from osrank.cli.main import main

OSRANK = [sys.executable, "-m", "osrank.cli"]


def osrank(*arguments, cwd=None, env=None, timeout=900):
    return subprocess.run(
        [*OSRANK, *map(str, arguments)],
        cwd=cwd,
        env=env,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def in_process(*arguments, cwd="."):
    """The same without the seconds that a new process spends on imports."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def assert_refused(done, *words):
    """The command failed with one last line that holds `words`, and no traceback."""
    assert done.returncode != 0
    assert "Traceback" not in done.stderr, done.stderr
    last = done.stderr.strip().splitlines()[-1]
    for word in words:
        assert word in last, done.stderr
