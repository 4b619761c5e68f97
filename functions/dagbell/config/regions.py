"""What differs from one AWS region to another."""

from dagbell.config.values import is_deferred

# These lack function URLs or whole resource policies for Lambda, and [operators] needs both. A test
# keeps the list equal to cfn-lint's data.
REGIONS_WITHOUT_OPERATORS = frozenset(
    {
        "ap-east-2",
        "ap-south-2",
        "ap-southeast-4",
        "ap-southeast-5",
        "ap-southeast-6",
        "ap-southeast-7",
        "ca-west-1",
        "cn-north-1",
        "cn-northwest-1",
        "eu-central-2",
        "il-central-1",
        "me-central-1",
        "mx-central-1",
        "us-gov-east-1",
        "us-gov-west-1",
    }
)


def no_operators_in(region: str) -> str:
    return (
        f"{region} lacks Lambda's function URLs or resource policies, which operators need. "
        "Deploy in another region, or remove the operators and limit who may invoke the gateway."
    )


def region_of(arn: str) -> str | None:
    """None if only CloudFormation will know."""
    return None if is_deferred(arn) else arn.split(":")[3]
