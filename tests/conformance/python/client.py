"""The client that the official conformance suite drives. The scenario's name and context are in the environment."""

import asyncio
import http.client
import json
import os
import sys
from urllib.parse import urlsplit

from ferrule import Client, ElicitResult, OAuth

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def redirect_of(url):
    """Plays the browser, up to the redirect that carries the code."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET", f"{parts.path}?{parts.query}")
    return connection.getresponse().headers["Location"]


def from_context(*names):
    return {name: CONTEXT[name] for name in names if name in CONTEXT}


def oauth():
    settings = {"issuer": "any", **from_context("client_id", "client_secret", "issuer")}
    match SCENARIO.removeprefix("auth/"):
        case "basic-cimd":
            settings["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
        case "client-credentials-basic":
            settings["client_credentials"] = {}
        case "client-credentials-jwt":
            key = {"private_key": CONTEXT["private_key_pem"], "algorithm": CONTEXT["signing_algorithm"]}
            settings["client_credentials"] = key
        case "enterprise-managed-authorization":
            provider = from_context("idp_token_endpoint", "idp_issuer", "idp_client_id")
            settings["enterprise"] = {**provider, "id_token": CONTEXT["idp_id_token"]}
        case "wif-jwt-bearer":
            settings["workload"] = {"assertion": lambda: CONTEXT["valid_jwt"]}
    return OAuth(token_store="memory", on_authorize=redirect_of, **settings)


async def accept(params):
    """Leaves fields that have defaults to the library."""
    fields = params.requested_schema["properties"]
    flags = [name for name, field in fields.items() if field.get("type") == "boolean" and "default" not in field]
    return ElicitResult(action="accept", content=dict.fromkeys(flags, True))


async def use(client):
    if SCENARIO == "initialize":
        return
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    if "toolCalls" in CONTEXT:
        calls = [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    elif SCENARIO.startswith("auth/"):
        calls = [("test-tool", {})]
    elif SCENARIO == "json-schema-2020-12-preservation":
        calls = [("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"].input_schema})]
    elif SCENARIO == "json-schema-ref-no-deref":
        calls = []
    else:
        arguments = {"add_numbers": {"a": 2, "b": 3}, "valid_tool": {"region": "us-west1"}}
        calls = [(name, arguments.get(name, {})) for name in tools]
    for name, arguments in calls:
        await client.call_tool(name, arguments)

    if SCENARIO == "http-standard-headers":
        for resource in (await client.list_resources()).resources:
            await client.read_resource(resource.uri)
        for prompt in (await client.list_prompts()).prompts:
            await client.get_prompt(prompt.name)


async def main():
    options = {"auth": oauth()} if SCENARIO.startswith("auth/") else {}
    answers = {"elicitation_callback": accept, "sampling_callback": lambda params: "A sample.", "roots": []}
    async with Client(sys.argv[1], name="ferrule-conformance", version="1.0.0", **answers, **options) as client:
        await use(client)


asyncio.run(main())
