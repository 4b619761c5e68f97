"""What the demo's scenes share."""

import shlex
from dataclasses import dataclass

import rig
from demo.screen import Screen

BUCKET = "landing"


@dataclass(frozen=True)
class Stage:
    screen: Screen
    airflow: rig.Airflow
    deployment: rig.Deployment
    workflow: rig.Workflow

    def type(self, *arguments: str, check: bool = True) -> str:
        """Run a command of dagbell's, and show it with its output."""
        self.screen.show(f"$ dagbell {shlex.join(arguments)}")
        output = self.deployment.dagbell(*arguments, check=check).stdout
        for line in output.splitlines():
            self.screen.say(f"  {line.rstrip()}")
        return output
