"""Judges requests by the vendors' own SDKs, for the test `clouds::sdks` of buffaly-providers.

It reads a JSON list of cases of the kind that its argument names, and prints a list of faults. The only server that it
talks to is its own, on loopback.
"""

import base64
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from typing import Any, TypeAlias

Case = dict[str, Any]
# JSON, or an object of an SDK.
Untyped: TypeAlias = Any
# These are what the tests give their providers.
KEY, PROJECT, LOCATION, REGION = "sk-provider-key", "p", "us-east5", "eu-west-1"


def load(path: str) -> Untyped:
    """An item of an SDK. They are imported by name, so that checking this script's types needs none of them."""
    module, name = path.rsplit(".", 1)
    return getattr(import_module(module), name)


def converse() -> Untyped:
    service = load("botocore.session.get_session")().get_service_model("bedrock-runtime")
    return service.operation_model("ConverseStream")


def with_bytes(value: Untyped) -> Untyped:
    """JSON with its binary fields as botocore holds them."""
    if isinstance(value, list):
        return [with_bytes(item) for item in value]
    if isinstance(value, dict):
        binary = ("bytes", "redactedContent")
        return {name: base64.b64decode(item) if name in binary else with_bytes(item) for name, item in value.items()}
    return value


def bedrock(case: Case) -> Iterator[str]:
    operation, body, headers = converse(), json.loads(case["body"]), case["headers"]
    try:
        serializer = load("botocore.serialize.create_serializer")("rest-json")
        theirs = serializer.serialize_to_request({"modelId": case["model"], **with_bytes(body)}, operation)
        if (theirs["url_path"], json.loads(theirs["body"])) != (case["target"], body):
            yield f"botocore sends {theirs['body']} to {theirs['url_path']}"
    except load("botocore.exceptions.ParamValidationError") as error:
        yield str(error)

    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    if missing := {"host", "x-amz-date", "x-amz-security-token"} - set(names):
        yield f"{missing} are not signed"
    request = load("botocore.awsrequest.AWSRequest")(
        "POST", case["origin"] + case["target"], {name: headers[name] for name in names}, case["body"].encode()
    )
    request.context["timestamp"] = headers["x-amz-date"]
    keys = (case["keys"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
    signer = load("botocore.auth.SigV4Auth")(
        load("botocore.credentials.Credentials")(*keys), operation.service_model.signing_name, REGION
    )
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    if not headers["authorization"].endswith(f"Signature={signature}"):
        yield f"botocore signs {case['target']} otherwise"


def bedrock_events(case: Case) -> Iterator[str]:
    class Body:
        def stream(self) -> Iterator[bytes]:
            yield bytes(case["bytes"])

    shape, parser = converse().get_event_stream_output(), load("botocore.parsers.EventStreamJSONParser")()
    events = list(load("botocore.eventstream.EventStream")(Body(), shape, parser, "ConverseStream"))
    if events != with_bytes(case["events"]):
        yield f"botocore reads {events}"


def compare(case: Case, send: Callable[[str], object]) -> Iterator[str]:
    """Lets an SDK send its own request to an address, and compares the route and the key with ours."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            seen.append((self.path, self.headers["authorization"]))
            self.send_error(400)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    refusals = tuple(map(load, ["openai.BadRequestError", "anthropic.BadRequestError", "google.genai.errors.APIError"]))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with suppress(*refusals):
            send(f"http://127.0.0.1:{server.server_port}")
    if seen != [(case["target"], case["headers"]["authorization"])]:
        yield f"the SDK sends {seen}, and we send to {case['target']}"


def validate(kind: object, body: object) -> Iterator[str]:
    def exhaust(value: object) -> None:
        """Pydantic checks an iterable only as it is read."""
        if isinstance(value, dict | list | Iterator):
            for item in value.values() if isinstance(value, dict) else value:
                exhaust(item)

    adapter = load("pydantic.TypeAdapter")(kind)
    try:
        exhaust(adapter.validate_json(json.dumps(body)))
    except load("pydantic.ValidationError") as error:
        yield str(error)[:2000]


def azure(case: Case) -> Iterator[str]:
    def send(address: str) -> object:
        client = load("openai.OpenAI")(base_url=f"{address}/openai/v1/", api_key=KEY)
        return client.responses.create(model=case["model"], input="hello")

    yield from compare(case, send)
    kind = load("openai.types.responses.response_create_params.ResponseCreateParamsStreaming")
    yield from validate(kind, json.loads(case["body"]))


def vertex_claude(case: Case) -> Iterator[str]:
    def send(address: str) -> object:
        place = {"project_id": PROJECT, "region": LOCATION}
        client = load("anthropic.AnthropicVertex")(base_url=f"{address}/v1", access_token=KEY, **place)
        return client.messages.create(model=case["model"], max_tokens=1, messages=[], stream=True)

    yield from compare(case, send)
    kind = load("anthropic.types.message_create_params.MessageCreateParamsStreaming")
    yield from validate(kind, {"model": case["model"], **json.loads(case["body"])})


def vertex_gemini(case: Case) -> Iterator[str]:
    def send(address: str) -> object:
        token = load("google.oauth2.credentials.Credentials")(KEY)
        client = load("google.genai.Client")(vertexai=True, project=PROJECT, location=LOCATION, credentials=token)
        options = {"http_options": {"base_url": address}}
        return list(client.models.generate_content_stream(model=case["model"], contents="hello", config=options))

    yield from compare(case, send)
    body = json.loads(case["body"])
    for content in body.pop("contents"):
        yield from validate(load("google.genai.types.Content"), content)
    yield from validate(load("google.genai.types.GenerateContentConfig"), {**body.pop("generationConfig", {}), **body})


JUDGES = {
    "azure": azure,
    "bedrock": bedrock,
    "bedrock-events": bedrock_events,
    "vertex-claude": vertex_claude,
    "vertex-gemini": vertex_gemini,
}

if __name__ == "__main__":
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", no_proxy="127.0.0.1", NO_PROXY="127.0.0.1")
    print(json.dumps([fault for case in json.load(sys.stdin) for fault in JUDGES[sys.argv[1]](case)]))
