"""Odd messages sent to our clients by a scripted server. After every one, the next call works.

In a message, `$ID` stands for the id of the call that is waiting.
"""

import pytest
from support import eventually
from support.client import ACCEPT, Client
from support.mock import HttpMock, StdioMock
from support.wire import LEGACY, MODERN, encode


def result(body, id=b"$ID"):
    return b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (id, body)


def saying(text, id=b"$ID"):
    return result(b'{"content":[{"type":"text","text":"%s"}]}' % text, id)


OK = saying(b"ok")

# A reply, and the text that the caller must get from it.
UNDERSTOOD = {
    "id as a string": (saying(b"ok", b'"$ID"'), "ok"),
    "id as a fraction": (saying(b"ok", b"$ID.0"), "ok"),
    "a null error beside the result": (OK[:-1] + b',"error":null}', "ok"),
    "null for optional members": (OK[:-2] + b',"isError":null,"structuredContent":null,"_meta":null}}', "ok"),
    "unknown members": (OK[:-2] + b',"future":{"id":0}},"extra":1}', "ok"),
    "an unknown kind of content": (OK.replace(b"}]", b'},{"type":"hologram"}]'), "ok"),
    "line separators": (saying("a\u2028b\u2029c\x85d".encode()), "a\u2028b\u2029c\x85d"),
    "a NUL": (saying(b"a\\u0000b"), "a\0b"),
    "a lone surrogate": (saying(b"a\\ud83db"), "a\ufffdb"),
    "2 MiB of text": (saying(b"x" * (2 << 20)), "x" * (2 << 20)),
}

# What comes before the reply and must be passed over.
PASSED_OVER = {
    "plain text": b"Server ready",
    "nothing": b"",
    "a number": b"5",
    "JSON that is no message": b'{"level":"info","id":$ID}',
    "bytes that are not UTF-8": b'{"jsonrpc":"2.0","method":"x","params":{"t":"\xff"}}',
    "an unknown notification": b'{"jsonrpc":"2.0","method":"window/logMessage"}',
    "a reply to another call": saying(b"wrong", b"987654"),
    "a request with the same id": b'{"jsonrpc":"2.0","id":$ID,"method":"no/such"}',
    "progress under a made-up token": b'{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"x","progress":1}}',  # noqa: E501
    "progress with no params": b'{"jsonrpc":"2.0","method":"notifications/progress"}',
}

# Replies that must fail their call at once.
FAILING = {
    "an error": b'{"jsonrpc":"2.0","id":$ID,"error":{"code":-1,"message":"no"}}',
    "an error that is a string": b'{"jsonrpc":"2.0","id":$ID,"error":"no"}',
    "an error without a message": b'{"jsonrpc":"2.0","id":$ID,"error":{"code":-1}}',
    "a result that is a number": result(b"5"),
    "a question with nothing in it": result(b'{"resultType":"input_required"}'),
    "a result of an unknown type": result(b'{"resultType":"surprise","content":[]}'),
    "a result that is too deep": result(b'{"content":[],"structuredContent":{"a":%s}}' % (b"[" * 500 + b"]" * 500)),
}
ONLY_MODERN = {"a question with nothing in it", "a result of an unknown type"}

ROUTES = [(kind, version) for kind in (StdioMock, HttpMock) for version in (MODERN, LEGACY)]


@pytest.fixture(scope="module", params=ROUTES, ids=lambda route: f"{route[0].__name__}-{route[1]}")
def connection(language, request):
    kind, version = request.param
    with kind(version) as mock, Client(language, mock.target, answers={"elicit": ACCEPT}) as client:
        yield mock, client.connect()


@pytest.fixture
def pair(connection):
    mock, client = connection
    mock.inbox.drain()
    yield connection
    call = client.start_call("next")
    mock.inbox.take(lambda request: b'"next"' in request.raw, "the next call").reply_text("fine")
    assert client.result(call)["content"][0]["text"] == "fine"


def calling(pair, *arguments, **options):
    mock, client = pair
    return client.start_call("tool", *arguments, **options), mock.expect()


@pytest.mark.parametrize("case", UNDERSTOOD)
def test_an_odd_reply_is_understood(pair, case):
    reply, text = UNDERSTOOD[case]
    call, request = calling(pair)
    request.answer(request.fill(reply))
    assert pair[1].result(call)["content"][0]["text"] == text


@pytest.mark.parametrize("case", PASSED_OVER)
def test_a_stray_message_costs_only_itself(pair, case):
    call, request = calling(pair)
    request.send(request.fill(PASSED_OVER[case]))
    request.reply_text("ok")
    assert pair[1].result(call)["content"][0]["text"] == "ok"


@pytest.mark.parametrize("case", FAILING)
def test_an_unusable_reply_fails_its_call_at_once(pair, case):
    if case in ONLY_MODERN and not pair[0].modern:
        pytest.skip("legacy results have no type")
    call, request = calling(pair)
    request.answer(request.fill(FAILING[case]))
    assert pair[1].error(call)["kind"] in ("protocol", "invalid", "limit")


def test_a_stray_message_past_a_limit_costs_at_most_the_call_whose_stream_it_is_on(pair):
    call, request = calling(pair)
    request.send(b"[" * 100_000)
    request.reply_text("ok")
    if isinstance(pair[0], StdioMock):
        assert pair[1].result(call)["content"][0]["text"] == "ok"
    else:
        assert "max_depth" in pair[1].error(call)["message"]


def test_a_long_burst_of_messages_is_passed_over(pair):
    call, request = calling(pair)
    request.write(b"data:\n\n: comment\n\nevent: other\ndata: x\n\n" * 10_000)
    request.reply_text("ok")
    assert pair[1].result(call)["content"][0]["text"] == "ok"


def test_an_error_keeps_its_code_and_data(pair):
    call, request = calling(pair)
    request.fail(1234, "no", data={"why": [1]})
    error = pair[1].error(call)
    assert (error["kind"], error["code"], error["data"]) == ("protocol", 1234, {"why": [1]})


def test_a_tool_result_may_lack_content(pair):
    call, request = calling(pair)
    request.reply({"structuredContent": {"a": 1}})
    assert pair[1].result(call)["structuredContent"] == {"a": 1}


@pytest.mark.parametrize("sent, got", [({"x": 1}, None), ({"z": 0.5, "a": None, "content": 5}, None), ([], {})])
def test_the_result_of_a_custom_method_is_passed_on_as_it_is(pair, sent, got):
    mock, client = pair
    id = client.start("request", {"method": "custom/method", "params": {}})
    mock.expect("custom/method").reply(sent)
    assert list(client.result(id).items()) == list((sent if got is None else got).items())


def test_integers_of_any_size_keep_their_digits(pair):
    value = {"n": [2**53 + 1, 10**30 + 1]}
    call, request = calling(pair, value)
    request.reply({"content": [], "structuredContent": request["params"]["arguments"]})
    assert pair[1].result(call)["structuredContent"] == value


def test_what_the_client_sends_is_one_clean_line(pair):
    call, request = calling(pair, {"text": "a\u2028b\r\n\0😀"})
    assert request["params"]["arguments"] == {"text": "a\u2028b\r\n\0😀"}
    assert "\u2028".encode() not in request.raw and b"null" not in request.raw
    request.reply_text("ok")
    pair[1].result(call)


def test_replies_in_any_order_reach_their_own_callers(pair):
    mock, client = pair
    calls = [client.start_call("tool", {"n": n}) for n in range(30)]
    for request in reversed([mock.expect() for _ in calls]):
        request.reply_text(str(request["params"]["arguments"]["n"]))
    assert [client.result(call)["content"][0]["text"] for call in calls] == [str(n) for n in range(30)]


def test_progress_that_arrives_with_the_result_comes_first_and_later_progress_never(pair):
    mock, client = pair
    call, request = calling(pair, progress=True)
    token = request["params"]["_meta"]["progressToken"]
    reports = [
        encode(
            {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token, "progress": n}}
        )
        for n in (1, 2, 3)
    ]
    frame = b"%s\n" if isinstance(mock, StdioMock) else b"data: %s\n\n"
    request.write(b"".join(frame % line for line in [*reports[:2], request.fill(OK), reports[2], request.fill(OK)]))
    request.end()
    lines = [client.inbox.take(lambda line: line.get("id") == call, "output") for _ in range(3)]
    assert [line.get("event", {}).get("progress") for line in lines] == [1, 2, None]
    later, request = calling(pair)
    request.reply_text("ok")
    client.result(later)
    assert not [line for line in client.inbox.items if line.get("id") == call]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"], ids=["LF", "CRLF", "CR"])
def test_a_reply_in_pieces_with_any_line_ending_is_the_same_reply(pair, ending):
    mock, client = pair
    call, request = calling(pair)
    reply = request.fill(saying("中😀".encode()))
    if isinstance(mock, StdioMock):
        stream = reply + ending.removesuffix(b"\n") + b"\n"
    else:
        stream = ending.join([b"id: 1", b"data: ", b"", b"data:" + reply[:1], b"data: " + reply[1:], b"", b""])
    for byte in b"\xef\xbb\xbf" + stream:
        request.write(bytes([byte]))
    assert client.result(call)["content"][0]["text"] == "中😀"
    request.end()


@pytest.mark.parametrize("id", [0, "", "1", 2**53 + 1], ids=repr)
def test_a_legacy_servers_requests_are_answered_under_their_ids(pair, id):
    mock, client = pair
    if mock.modern:
        pytest.skip("a modern server sends no requests")
    call, request = calling(pair)
    question = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
    for method, params, member, expected in [
        ("ping", None, "result", {}),
        ("elicitation/create", question, "result", ACCEPT),
        ("sampling/createMessage", {"messages": [], "maxTokens": 1}, "error", None),
    ]:
        request.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        answer = mock.inbox.take(lambda message: "method" not in message, "an answer")
        assert repr(answer["id"]) == repr(id)
        assert answer[member] == (answer[member] if expected is None else expected)
    request.reply_text("ok")
    client.result(call)


@pytest.mark.parametrize("how", ["cancelled", "timeout"])
def test_giving_up_reaches_the_server_and_a_late_reply_is_dropped(pair, how):
    mock, client = pair
    call, request = calling(pair, **({"timeout": 0.5} if how == "timeout" else {}))
    if how == "cancelled":
        client.cancel(call)
    assert client.error(call)["kind"] == how
    if isinstance(mock, HttpMock) and mock.modern:
        assert request.client_hung_up()
    else:
        assert mock.expect("notifications/cancelled")["params"]["requestId"] == request["id"]
    request.reply_text("late")


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


# The cursor that each page gives, and the number of pages that the client must fetch.
PAGES = {
    "null ends the list": (["a", None], 2),
    "an empty cursor is a cursor": (["", None], 2),
    "a repeated cursor ends the list": (["a", "a", "a"], 2),
    "a cycle ends the list": (["a", "b", "a", "b"], 3),
}


@pytest.mark.parametrize("case", PAGES)
def test_paging_ends_when_it_should(pair, case):
    mock, client = pair
    cursors, pages = PAGES[case]
    id = client.start("list", {"kind": "prompts"})
    for n in range(pages):
        request = mock.expect("prompts/list")
        assert request.get("params", {}).get("cursor") == (cursors[n - 1] if n else None)
        request.reply(mock.cacheable(prompts=[{"name": f"p{n}"}], nextCursor=cursors[n]))
    assert [prompt["name"] for prompt in client.result(id)["prompts"]] == [f"p{n}" for n in range(pages)]


def test_one_odd_tool_hides_no_other_and_output_is_checked_tool_by_tool(pair):
    mock, client = pair
    output = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    mock.tools = [
        tool("boolean", inputSchema={"type": "object", "properties": {"x": True}}),
        tool("broken", outputSchema={"type": "object", "properties": {"x": {"pattern": "("}}}),
        tool("typed", outputSchema={**output, "$schema": "http://json-schema.org/draft-07/schema#"}),
    ]
    assert [entry["name"] for entry in client.run("list", kind="tools")["tools"]] == ["boolean", "broken", "typed"]
    for reply, accepted in [
        ({"structuredContent": {"n": 1}}, True),
        ({"structuredContent": {"n": "one"}}, False),
        ({}, False),
        ({"isError": True}, True),
    ]:
        call = client.start_call("typed")
        mock.expect().reply({"content": [], **reply})
        assert client.result(call) if accepted else "typed" in client.error(call)["message"]


def test_a_tool_with_an_invalid_header_name_is_the_only_one_left_out(pair):
    mock, client = pair
    mirrored = {"type": "object", "properties": {"x": {"type": "string", "x-mcp-header": "no spaces"}}}
    mock.tools = [tool("bad", inputSchema=mirrored), tool("good")]
    uses_headers = mock.modern and isinstance(mock, HttpMock)
    names = [entry["name"] for entry in client.run("list", kind="tools")["tools"]]
    assert names == (["good"] if uses_headers else ["bad", "good"])


def test_a_caching_hint_is_honoured_until_it_runs_out(pair):
    mock, client = pair
    if not mock.modern:
        pytest.skip("legacy results have no hints")

    def serve(request):
        uri = request["params"]["uri"]
        contents = [{"uri": uri, "text": str(mock.count("resources/read"))}]
        request.reply(mock.cacheable(contents=contents, ttlMs=int(uri.removeprefix("ttl:"))))

    def read(ttl):
        return client.request("resources/read", uri=f"ttl:{ttl}")["contents"][0]["text"]

    mock.automatic["resources/read"] = serve
    assert read(600_000) == read(600_000)
    assert read(0) != read(0)
    first = read(100)
    eventually(lambda: read(100) != first, "the cached copy to run out")
