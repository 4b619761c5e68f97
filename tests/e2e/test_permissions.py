"""The rig notices a call that AWS would refuse, wherever the function runs."""

import json

import pytest

import rig
from dagbell.contract.questions import DOCTOR_EVENT
from dagbell.contract.settings import SETTINGS_VARIABLE


def with_anothers_secret(workflow):
    settings = json.loads(workflow.environment()[SETTINGS_VARIABLE])
    return {SETTINGS_VARIABLE: json.dumps(settings | {"secret": "someone/else"})}


def assert_names_role_action_and_resource(objections):
    (objection,) = objections
    assert ":role/shared-WorkflowsunscreenedTriggerRole" in objection
    assert "may not secretsmanager:GetSecretValue on arn:aws:secretsmanager:" in objection
    assert ":secret:someone/else" in objection


@pytest.fixture
def workflow(stack):
    return stack.workflow("unscreened")


def test_a_function_in_the_emulator_is_judged(workflow, aws, judge):
    settings = workflow.environment()[SETTINGS_VARIABLE]
    workflow.add_environment(with_anothers_secret(workflow))
    try:
        payload = json.dumps(DOCTOR_EVENT)
        aws.client("lambda").invoke(FunctionName=workflow.names.base, Payload=payload)
    finally:
        workflow.add_environment({SETTINGS_VARIABLE: settings})

    assert_names_role_action_and_resource(judge.objections())


def test_a_function_outside_it_is_judged_and_must_say_whose_it_is(stack, workflow, aws, judge):
    def objections(variables):
        handler = stack.function_properties("unscreened")["Handler"]
        variables |= with_anothers_secret(workflow) | {"AWS_ENDPOINT_URL": aws.endpoint}
        with rig.running_function(stack.bundle_folder("unscreened"), handler, variables) as copy:
            copy.invoke(DOCTOR_EVENT)
        return judge.objections()

    assert_names_role_action_and_resource(objections(workflow.environment()))
    assert "cannot be judged" in objections({})[0]
