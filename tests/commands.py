"""Runs the CLI in the test process."""

import pytest

from figureground.cli import main


def run_cli(*arguments: object) -> int:
    """Run `figureground ARGUMENTS...` and return its exit status."""
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code
