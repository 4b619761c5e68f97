"""The stack that `make verify-aws` deploys to a real account, which has operators."""

import boto3
import pytest

from dagbell.config import parse_config
from verify_aws.app import build
from verify_aws.trial import Trial

NAME = "dagbell-verify-0123abcd"


def resources_of(name, folder):
    given = {
        "name": "acme",
        "permissions_boundary": "DeveloperBoundary",
        "airflow": {"url": "https://airflow.example.com", "secret": "acme/airflow"},
        "workflows": {"harmless": {"dag_id": "noop"}},
    }
    trial = Trial(name, boto3.Session(), "arn:aws:iam::111122223333:user/ann", is_emulated=False)
    config = parse_config(trial.configuration(parse_config(given)))
    (stack,) = build(config, str(folder)).synth().stacks
    return stack.template["Resources"]


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    return resources_of(NAME, tmp_path_factory.mktemp("trial"))


def test_it_shares_no_code_that_its_removal_would_take_from_another_stack(resources, tmp_path):
    def keys(resources):
        functions = (each for each in resources.values() if each["Type"] == "AWS::Lambda::Function")
        return {each["Properties"]["Code"]["S3Key"] for each in functions}

    assert keys(resources)
    assert not keys(resources) & keys(resources_of("dagbell-verify-4567abcd", tmp_path))


def test_the_trials_own_roles_have_the_accounts_boundary_too(resources):
    roles = [each["Properties"] for each in resources.values() if each["Type"] == "AWS::IAM::Role"]

    assert f"{NAME}-outsider" in [each.get("RoleName") for each in roles]
    assert all("DeveloperBoundary" in str(each.get("PermissionsBoundary")) for each in roles)


def test_deleting_the_stack_retains_nothing(resources):
    assert {each["DeletionPolicy"] for each in resources.values()} == {"Delete"}


def test_the_bucket_and_the_operator_exist_before_anything_names_them(resources):
    fixtures = {key for key in resources if key.startswith("Trial")}

    assert len(fixtures) == 3
    for key in resources.keys() - fixtures:
        assert fixtures <= set(resources[key]["DependsOn"]), key
    assert "AWS::Lambda::Url" in {each["Type"] for each in resources.values()}
