"""What a synthesised stack leaves in an account, and a later deployment has to live with."""

import json

_NAMES = ("QueueName", "TableName", "FunctionName", "LogGroupName")


def logical_ids(template):
    """A resource that moves into the nested stack is replaced too, so those there are marked."""
    own = getattr(template, "own_resources", template.resources)
    return {
        key if key in own else f"nested/{key}": each["Type"]
        for key, each in template.resources.items()
    }


def deployed(template):
    """The resources' names, the functions' settings and the schedules' events."""
    functions = template.all_of("Lambda::Function")
    variables = {
        each["FunctionName"]: each.get("Environment", {}).get("Variables", {})
        for each in functions
        if "FunctionName" in each
    }
    targets = (each for rule in template.all_of("Events::Rule") for each in rule["Targets"])
    return {
        "names": {
            key: template.resolve(each["Properties"][name])
            for key, each in template.resources.items()
            for name in _NAMES
            if name in each.get("Properties", {}) and each["Type"] != "AWS::Lambda::Permission"
        },
        "settings": {
            name: json.loads(each["DAGBELL_SETTINGS"])
            for name, each in variables.items()
            if "DAGBELL_SETTINGS" in each
        },
        "events": {
            each["Arn"].rpartition(":")[2]: json.loads(each["Input"])
            for each in targets
            if "Input" in each
        },
    }
