"""The app that cdk.json starts. `cdk deploy -c config=PATH` picks another file."""

import sys
from pathlib import Path

from aws_cdk import App

from dagbell.config import DEFAULT_PATH, load_config
from dagbell.core.errors import ConfigError
from dagbell_cdk.stack import synthesise


def main() -> int:
    app = App()
    try:
        config = load_config(Path(app.node.try_get_context("config") or DEFAULT_PATH))
        quotas = synthesise(app, config)
    except ConfigError as error:
        sys.stderr.write(f"{error}\n")
        return 2
    sys.stderr.writelines(f"Warning: {each}\n" for each in quotas)
    return 0


if __name__ == "__main__":
    sys.exit(main())
