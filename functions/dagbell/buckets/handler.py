"""A CloudFormation custom resource that makes an existing bucket send its events to EventBridge.

It keeps the bucket's other notifications, and leaves EventBridge on when it is deleted, as others
may have come to rely on it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import boto3

from dagbell.contract.cloudformation import answer_after
from dagbell.core.errors import AWS_ERRORS, DagbellError, error_code

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_LEGACY_LOCATIONS = {None: "us-east-1", "": "us-east-1", "EU": "eu-west-1"}


def turn_on_events(s3: "S3Client", bucket: str, account: str) -> None:
    target: dict[str, Any] = {"Bucket": bucket, "ExpectedBucketOwner": account}
    try:
        location = s3.get_bucket_location(**target).get("LocationConstraint")
        region = _LEGACY_LOCATIONS.get(location, location)
        if region != s3.meta.region_name:
            raise DagbellError(
                f"The bucket {bucket} is in {region}, and sends events only to that region. "
                "Deploy there."
            )
        current: dict[str, Any] = dict(s3.get_bucket_notification_configuration(**target))
        if "EventBridgeConfiguration" not in current:
            del current["ResponseMetadata"]
            wanted: Any = current | {"EventBridgeConfiguration": {}}
            # Validation would send a test event to every destination that is already there.
            s3.put_bucket_notification_configuration(
                **target, NotificationConfiguration=wanted, SkipDestinationValidation=True
            )
    except AWS_ERRORS as error:
        raise DagbellError(
            f"Could not turn on EventBridge for the bucket {bucket} ({error_code(error)}). Check "
            "that it exists. If it is in another account, set account beside it."
        ) from None


def handler(event: Mapping[str, Any], _context: object) -> None:
    properties = event["ResourceProperties"]

    def work() -> None:
        if event["RequestType"] != "Delete":
            turn_on_events(boto3.client("s3"), properties["Bucket"], properties["Account"])

    answer_after(work, event, event.get("PhysicalResourceId") or properties["Bucket"])
