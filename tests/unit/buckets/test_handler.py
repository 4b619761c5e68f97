import boto3
import pytest

from dagbell.buckets.handler import handler
from fakes.server import Response, serving

ACCOUNT = "123456789012"


@pytest.fixture
def ask(mocked_aws):
    """Sends CloudFormation's request, and returns the answer that it would get."""
    answers = []
    with serving(lambda request: answers.append(request.json()) or Response(200)) as url:

        def ask(kind, bucket):
            ids = {"StackId": "s", "RequestId": "r", "LogicalResourceId": "l"}
            properties = {"Bucket": bucket, "Account": ACCOUNT}
            handler(
                {"RequestType": kind, "ResponseURL": url, "ResourceProperties": properties, **ids},
                None,
            )
            return answers.pop()

        yield ask


def test_existing_notifications_are_kept_and_deleting_changes_nothing(ask):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="landing")
    theirs = {
        "Id": "theirs",
        "QueueArn": f"arn:aws:sqs:us-east-1:{ACCOUNT}:q",
        "Events": ["s3:ObjectRemoved:*"],
    }
    s3.put_bucket_notification_configuration(
        Bucket="landing", NotificationConfiguration={"QueueConfigurations": [theirs]}
    )
    written = []
    boto3.DEFAULT_SESSION.events.register(
        "provide-client-params.s3.PutBucketNotificationConfiguration",
        lambda params, **_: written.append(params["NotificationConfiguration"]),
    )

    assert [ask(kind, "landing")["Status"] for kind in ("Create", "Delete")] == ["SUCCESS"] * 2
    assert written == [{"QueueConfigurations": [theirs], "EventBridgeConfiguration": {}}]


@pytest.mark.parametrize(
    ("bucket", "reason"), [("missing", "Check that it exists"), ("far", "is in eu-west-1")]
)
def test_a_bucket_that_would_stay_silent_fails_the_deployment(ask, bucket, reason):
    boto3.client("s3", "eu-west-1").create_bucket(
        Bucket="far", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}
    )

    answer = ask("Create", bucket)

    assert answer["Status"] == "FAILED"
    assert reason in answer["Reason"]
