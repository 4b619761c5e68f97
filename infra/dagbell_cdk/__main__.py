"""The app that cdk.json starts. `cdk deploy -c config=PATH` picks another file."""

import sys
from pathlib import Path

from aws_cdk import App

from dagbell.config import DEFAULT_PATH, load_config
from dagbell.core.errors import ConfigError
from dagbell_cdk.stack import DagbellStack


def main() -> int:
    app = App()
    try:
        DagbellStack(app, load_config(Path(app.node.try_get_context("config") or DEFAULT_PATH)))
    except ConfigError as error:
        sys.stderr.write(f"{error}\n")
        return 2
    app.synth()
    return 0


if __name__ == "__main__":
    sys.exit(main())
