"""Synthesizes CloudFormation templates, and resolves their references to placeholder values."""

import json
from fnmatch import fnmatchcase

from aws_cdk import App

from infra.tools import REPOSITORY_DIRECTORY, SETTINGS_DIRECTORY
from memory_promotion.cdk.deployment import Deployment, load_deployment
from memory_promotion.cdk.stacks import add_stacks

ACCOUNT_ID = "123456789012"
REGION = "us-east-1"
_PSEUDO_PARAMETERS = {
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::AccountId": ACCOUNT_ID,
    "AWS::URLSuffix": "amazonaws.com",
}


def build_arn(name):
    """Return the placeholder for the `Arn` attribute of logical id `name`. A `Ref` resolves to `name`."""
    return f"arn:of:{name}"


def ensure_list(value):
    return value if isinstance(value, list) else [value]


class Synthesizer:
    def __init__(self, tmp_path_factory):
        self._tmp_path_factory = tmp_path_factory
        self._cache = {}
        self.bundle_directory = tmp_path_factory.mktemp("code")
        (self.bundle_directory / "placeholder.py").touch()

    def create_app(self):
        context = json.loads((REPOSITORY_DIRECTORY / "cdk.json").read_text())["context"]
        return App(context=context, outdir=str(self._tmp_path_factory.mktemp("cdk.out")))

    def __call__(self, topology, **overrides):
        key = repr((topology, overrides))
        if key not in self._cache:
            settings = (
                load_deployment(topology, SETTINGS_DIRECTORY).model_dump(exclude_unset=True) | overrides
            )
            app = self.create_app()
            add_stacks(app, Deployment.model_validate(settings), REGION, self.bundle_directory)
            self._cache[key] = Templates(app.synth())
        return self._cache[key]


class Templates:
    def __init__(self, assembly):
        self.directory = assembly.directory
        stacks = sorted(assembly.stacks, key=lambda stack: not stack.stack_name.endswith("-data"))
        self.template_paths = [stack.template_full_path for stack in stacks]
        data_template, service_template = (stack.template for stack in stacks)
        self._exports = {
            output["Export"]["Name"]: output["Value"]
            for output in data_template["Outputs"].values()
            if "Export" in output
        }
        self.data_resources = self._resolve_references(data_template["Resources"])
        self.service_resources = self._resolve_references(service_template["Resources"])
        outputs = self._resolve_references(data_template["Outputs"] | service_template["Outputs"])
        self.outputs = {name: output["Value"] for name, output in outputs.items()}

    def _resolve_references(self, value):
        match value:
            case {"Ref": name}:
                return _PSEUDO_PARAMETERS.get(name, name)
            case {"Fn::GetAtt": [name, attribute]}:
                return build_arn(name) if attribute == "Arn" else f"{name}.{attribute}"
            case {"Fn::ImportValue": name}:
                return self._resolve_references(self._exports[name])
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve_references(parts))
            case dict():
                return {name: self._resolve_references(item) for name, item in value.items()}
            case list():
                return [self._resolve_references(item) for item in value]
        return value

    def get_resources_by_id(self, resource_type):
        resources = (self.data_resources | self.service_resources).items()
        return {
            name: resource.get("Properties", {})
            for name, resource in resources
            if resource["Type"] == f"AWS::{resource_type}"
        }

    def list_resources(self, resource_type):
        return [*self.get_resources_by_id(resource_type).values()]

    def get_only_resource(self, resource_type):
        (resource,) = self.list_resources(resource_type)
        return resource

    def get_function(self, name):
        (function,) = (
            function
            for function in self.list_resources("Lambda::Function")
            if name in function["Handler"].split(".")
        )
        return function

    def get_environment(self, name):
        return self.get_function(name)["Environment"]["Variables"]

    def get_role_policy(self, function_name):
        role = self.get_function(function_name)["Role"].removeprefix(build_arn(""))
        return Policy(
            policy["PolicyDocument"]
            for policy in self.list_resources("IAM::Policy")
            if role in policy["Roles"]
        )

    def get_publisher_policy(self, name):
        policy = self.get_resources_by_id("IAM::ManagedPolicy")[self.outputs[f"Publisher{name}Policy"]]
        return Policy([policy["PolicyDocument"]])


class Policy:
    def __init__(self, documents):
        self.statements = [statement for document in documents for statement in document["Statement"]]
        assert {statement["Effect"] for statement in self.statements} == {"Allow"}

    @property
    def actions(self):
        return {action for statement in self.statements for action in ensure_list(statement["Action"])}

    def is_allowed(self, action, resource, context=None):
        """Return whether the policy allows `action` on `resource`, given the condition keys in `context`.

        Unlike in IAM, a condition on a key that `context` lacks always fails.
        """
        return any(
            action in ensure_list(statement["Action"])
            and any(fnmatchcase(resource, pattern) for pattern in ensure_list(statement["Resource"]))
            and all(
                operator.endswith("StringEquals") and (context or {}).get(key) in ensure_list(values)
                for operator, keys in statement.get("Condition", {}).items()
                for key, values in keys.items()
            )
            for statement in self.statements
        )
