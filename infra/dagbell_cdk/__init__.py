"""dagbell's CDK constructs. These three are the public interface, and the modules are not."""

try:
    from dagbell_cdk.gateway import Gateway
    from dagbell_cdk.relay import Relay
    from dagbell_cdk.workflow.construct import Workflow
except ModuleNotFoundError as error:
    if error.name not in {"aws_cdk", "constructs"}:
        raise
    error.add_note("Deploying needs the cdk extra: install dagbell again as dagbell[cdk].")
    raise

__all__ = ["Gateway", "Relay", "Workflow"]
