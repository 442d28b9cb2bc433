"""Odd messages sent to our servers, on each transport in each era. After every one, the next request is served.

In a message, `$META` stands for the `_meta` member that the era needs.
"""

import json

import pytest
from support.servers import fixture_command
from support.wire import LEGACY, MODERN, StdioPeer, encode, refusal_of, text_of


def request(method, params=b"", id=b"7"):
    return b'{"jsonrpc":"2.0","id":%s,"method":"%s","params":{%s$META}}' % (id, method, params and params + b",")


def call(tool, arguments, id=b"7"):
    return request(b"tools/call", b'"name":"%s","arguments":%s' % (tool, arguments), id)


def echo(text):
    return call(b"echo", b'{"text":"%s"}' % text)


def read(uri):
    return request(b"resources/read", b'"uri":"%s"' % uri)


def gives(text):
    def check(reply):
        assert text_of(reply) == text

    return check


def structured(value):
    def check(reply):
        assert reply["result"].get("structuredContent") == value, reply

    return check


def resource(text):
    def check(reply):
        assert reply["result"]["contents"][0]["text"] == text

    return check


def error(*codes):
    def check(reply):
        assert reply.get("error", {}).get("code") in codes, reply

    return check


def tool_error(naming):
    def check(reply):
        assert reply["result"]["isError"] and naming in refusal_of(reply)

    return check


def succeeds(reply):
    assert "result" in reply and not reply["result"].get("isError"), reply
    assert b"null" not in encode({name: value for name, value in reply["result"].items() if name != "tools"})


SUM = call(b"add", b'{"a":1,"b":2}')
PAST_A_LIMIT = -31429
NOT_FOUND = error(-32602, -32002)

# Each of these is answered under the id 7.
ANSWERED = {
    "no arguments": (request(b"tools/call", b'"name":"whoami"'), lambda reply: text_of(reply)),
    "null arguments": (call(b"whoami", b"null"), lambda reply: text_of(reply)),
    "null cursor": (request(b"tools/list", b'"cursor":null'), succeeds),
    "null inside arguments": (call(b"mirror", b'{"value":{"a":null}}'), structured({"value": {"a": None}})),
    "unknown members": (SUM[:-1] + b',"extra":[{"id":8}]}', gives("3")),
    "id last": (SUM.replace(b'"id":7,', b"")[:-1] + b',"id":7}', gives("3")),
    "white space": (b" \t" + SUM.replace(b'"a":1', b' "a" :\t1 ') + b" ", gives("3")),
    "escaped keys": (SUM.replace(b'"id"', b'"\\u0069d"').replace(b'"a"', b'"\\u0061"'), gives("3")),
    "byte order mark": (b"\xef\xbb\xbf" + SUM, gives("3")),
    "carriage return": (SUM + b"\r", gives("3")),
    "method is a number": (b'{"jsonrpc":"2.0","id":7,"method":5}', error(-32600)),
    "wrong JSON-RPC version": (SUM.replace(b'"2.0"', b'"1.0"'), error(-32600)),
    "params is a string": (b'{"jsonrpc":"2.0","id":7,"method":"tools/list","params":"x"}', error(-32600, -32602)),
    "unknown method": (request(b"no/such"), error(-32601)),
    "unknown tool": (call(b"nothing", b"{}"), error(-32602)),
    "no tool name": (request(b"tools/call"), error(-32602, -32020)),
    "arguments is a list": (call(b"add", b"[1,2]"), refusal_of),
    "made-up cursor": (request(b"tools/list", b'"cursor":"nonsense"'), error(-32602)),
    "two names": (request(b"tools/call", b'"name":"whoami","name":"stats"'), error(-32600, -32602)),
    "two names, one escaped": (request(b"tools/call", b'"name":"whoami","n\\u0061me":"stats"'), error(-32600, -32602)),
    "two sets of arguments": (call(b"add", b'{"a":1,"b":2},"arguments":{"a":5,"b":5}'), error(-32600, -32602)),
    "two URIs": (read(b'fixture://text","uri":"fixture://item/1'), error(-32600, -32602)),
    "a name in another case": (call(b"add", b'{"a":1,"b":2},"Name":"whoami"'), gives("3")),
    "a name with a NUL": (call(b"add", b'{"a":1,"b":2},"name\\u0000":"whoami"'), gives("3")),
    "a tool name with a newline": (call(b"add\\n", b'{"a":1,"b":2}'), error(-32602, -32020)),
    "line separators": (echo("a\u2028b\u2029c\x85d".encode()), gives("a\u2028b\u2029c\x85d")),
    "control characters": (echo(b'\\u0000\\r\\n\\u001b\\"\\\\'), gives('\0\r\n\x1b"\\')),
    "astral text": (echo("中😀".encode() + b"\\ud83d\\ude00"), gives("中😀😀")),
    "empty text": (echo(b""), gives("")),
    "text like an event": (echo(b"\\n\\ndata: x\\n\\n"), gives("\n\ndata: x\n\n")),
    "2 MiB of text": (echo(b"x" * (2 << 20)), gives("x" * (2 << 20))),
    "lone high surrogate": (echo(b"a\\ud83db"), gives("a\ufffdb")),
    "lone low surrogate": (echo(b"\\ude00"), gives("\ufffd")),
    "lone surrogate in a key": (call(b"mirror", b'{"value":{"\\ud83d":1}}'), structured({"value": {"\ufffd": 1}})),
    "a key that JavaScript treats specially": (
        call(b"mirror", b'{"value":{"__proto__":{"a":1}}}'),
        structured({"value": {"__proto__": {"a": 1}}}),
    ),
    "fractions": (call(b"mirror", b'{"value":[0.5,-1e-7,1e300]}'), structured({"value": [0.5, -1e-7, 1e300]})),
    "an integer written as a fraction": (call(b"add", b'{"a":1.0,"b":2}'), gives("3")),
    "an object sent as a string": (call(b"typed", b'{"filter":"{\\"a\\":1}"}'), structured({"filter": {"a": 1}})),
    "numbers sent as strings": (call(b"add", b'{"a":"1","b":"2"}'), gives("3")),
    "a boolean sent as a string": (
        call(b"typed", b'{"filter":{},"flag":"true"}'),
        structured({"filter": {}, "flag": True}),
    ),
    "an empty string for an unset option": (call(b"typed", b'{"filter":{},"flag":""}'), structured({"filter": {}})),
    "a string that looks like JSON": (
        call(b"typed", b'{"filter":"{}","label":"[1]"}'),
        structured({"filter": {}, "label": "[1]"}),
    ),
    "a string that looks like a number": (echo(b"123"), gives("123")),
    "a string that parses to the wrong type": (call(b"typed", b'{"filter":"[1]"}'), tool_error("filter")),
    "a missing argument": (call(b"echo", b"{}"), tool_error("text")),
    "an argument of the wrong type": (call(b"echo", b'{"text":[]}'), tool_error("text")),
    "a result that is not a number": (call(b"fail", b'{"kind":"nan"}'), refusal_of),
    "an encoded URI": (read(b"fixture://item/a%20b"), resource("a b")),
    "a URI encoded twice": (read(b"fixture://item/a%2520b"), resource("a%20b")),
    "a URI with encoded UTF-8": (read(b"fixture://item/%E4%B8%AD"), resource("中")),
    "a URI that leads out of its folder once decoded": (read(b"fixture://item/..%2F..%2Fsecret"), error(-32602)),
    "a URI with two dots inside a name": (read(b"fixture://item/main..dev"), resource("main..dev")),
    "a URI that is not a URL": (read(b"users/me"), NOT_FOUND),
    "a URI with one segment too many": (read(b"fixture://item/a/b"), NOT_FOUND),
    "a long near miss of a template": (read(b"fixture://item/" + b"a/" * 500), NOT_FOUND),
}

# None of these may run anything or get a result. They have no id that can be trusted, so an error is optional.
COUNT = call(b"count", b'{"key":"$KEY"}')
UNUSABLE = {
    "plain text": b"hello",
    "nothing": b"",
    "a number": b"5",
    "null": b"null",
    "an empty object": b"{}",
    "cut short": COUNT[:-3],
    "text after the end": COUNT + b"x",
    "two messages on a line": COUNT + COUNT,
    "a NUL byte": COUNT.replace(b"$KEY", b"$KEY\0"),
    "bytes that are not UTF-8": COUNT.replace(b"$KEY", b'$KEY","other":"\xff'),
    "UTF-16": b"\xff\xfe" + '{"jsonrpc":"2.0"}'.encode("utf-16-le"),
    "a bare NaN": COUNT.replace(b'"$KEY"', b'"$KEY","other":NaN'),
    "a null id": COUNT.replace(b'"id":7', b'"id":null'),
    "an object as id": COUNT.replace(b'"id":7', b'"id":{}'),
    "two ids": COUNT.replace(b'"id":7', b'"id":7,"id":8'),
    "two methods": COUNT[:-1] + b',"method":"tools/list"}',
    "a call without an id": COUNT.replace(b'"id":7,', b""),
    "100,000 brackets": b"[" * 100_000,
}

# These must get no answer at all.
IGNORED = {
    "an unknown notification": b'{"jsonrpc":"2.0","method":"window/logMessage"}',
    "a cancellation without params": b'{"jsonrpc":"2.0","method":"notifications/cancelled"}',
    "a cancellation of nothing": b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"x"}}',
    "a malformed cancellation": b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}',
    "a result that nobody asked for": b'{"jsonrpc":"2.0","id":99,"result":{}}',
    "an error": b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"x"}}',
}

IDS = [b"0", b"-1", b'""', b'"1"', b'"0"', b"9007199254740993", b"123456789012345678901234567890", '"é\\n"'.encode()]


def send(peer, template, key=""):
    peer.send(template.replace(b"$META", b'"_meta":' + encode(peer.meta())).replace(b"$KEY", key.encode()))


@pytest.mark.parametrize("case", ANSWERED)
def test_an_odd_request_gets_the_right_answer(peers, route, case):
    peer = peers.raw(*route)
    message, check = ANSWERED[case]
    send(peer, message)
    reply = peer.wait(7)
    check(reply)
    assert not any(separator.encode() in reply.raw for separator in "\r\u2028\u2029\x85")
    assert text_of(peer.call("add", a=2, b=2)) == "4"


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_message_costs_only_itself(peers, route, key, case):
    peer = peers.raw(*route)
    send(peer, UNUSABLE[case], key)
    assert peer.counter(key) == 0
    answers = peer.inbox.drain()
    assert len(answers) <= 1
    for answer in answers:
        error(-32700, -32600, -32602, PAST_A_LIMIT)(answer)


@pytest.mark.parametrize("version", [MODERN, LEGACY])
@pytest.mark.parametrize("case", IGNORED)
def test_notifications_and_replies_are_never_answered(peers, version, case):
    peer = peers.raw("stdio", version)
    send(peer, IGNORED[case])
    assert text_of(peer.call("add", a=2, b=2)) == "4"
    assert peer.inbox.items == []


@pytest.mark.parametrize("id", IDS, ids=lambda id: ascii(id.decode()))
def test_an_id_comes_back_as_it_was_sent(peers, route, id):
    peer = peers.raw(*route)
    send(peer, call(b"add", b'{"a":1,"b":2}', id))
    assert text_of(peer.wait(json.loads(id))) == "3"


def test_a_request_without_params_is_served_only_where_none_are_needed(peers, route):
    peer = peers.raw(*route)
    for params in (b"", b',"params":null', b',"params":{"_meta":null}'):
        send(peer, b'{"jsonrpc":"2.0","id":7,"method":"tools/list"%s}' % params)
        (error(-32602) if peer.modern else succeeds)(peer.wait(7))


def test_integers_of_any_size_keep_their_digits(peers, route):
    value = [2**53 + 1, -(2**63) - 1, 10**30 + 1]
    structured({"value": value})(peers.raw(*route).call("mirror", value=value))


def test_null_content_in_an_answer_is_no_content(peers, route, key):
    assert (
        text_of(peers.raw(*route).call_answering({"action": "decline", "content": None}, "ask", key=key)) == "decline"
    )


def test_the_wire_is_utf_8_whatever_the_hosts_own_encoding(peers):
    legacy_encoding = ["env", "LC_ALL=C", "PYTHONIOENCODING=cp1252", "PYTHONUTF8=0"]
    peer = peers.keep(StdioPeer([*legacy_encoding, *fixture_command(peers.language)]))
    send(peer, echo("é中😀".encode()))
    assert text_of(peer.wait(7)) == "é中😀"


def test_strict_servers_repair_nothing(peers):
    peer = peers.raw("stdio", strict_arguments=True)
    tool_error("filter")(peer.call("typed", filter="{}"))
    tool_error("a")(peer.call("add", a="1", b=2))


def test_a_repeated_argument_cannot_pass_the_check_with_one_value_and_run_with_another(peers, key):
    peer = peers.raw()
    peer.define(key, "echo", {"type": "object", "properties": {"text": {"const": "allowed"}}})
    for arguments in (b'{"text":"allowed","text":"other"}', b'{"text":"other","text":"allowed"}'):
        send(peer, call(key.encode(), arguments))
        reply = peer.wait(7)
        assert "error" in reply or reply["result"].get("isError") or text_of(reply) == "allowed"


def test_a_line_cut_at_any_offset_is_the_same_message(peers):
    peer = peers.raw("stdio")
    line = encode(peer.message("tools/call", {"name": "echo", "arguments": {"text": "$"}}, id=7))
    line = line.replace(b"$", "中😀".encode()) + b"\r\n"
    for cut in range(1, len(line)):
        # The reply to this request shows that the server has read the part that was written with it.
        marker = peer.message("tools/call", {"name": "add", "arguments": {"a": 1, "b": 2}})
        peer.write(encode(marker) + b"\n" + line[:cut])
        peer.wait(marker["id"])
        peer.write(line[cut:])
        assert text_of(peer.wait(7)) == "中😀"


def test_a_flood_of_junk_gets_few_answers(peers):
    peer = peers.raw("stdio", private=True)
    peer.write(b"junk\n" * 20_000)
    assert text_of(peer.call("add", a=1, b=2)) == "3"
    assert len(peer.inbox.items) < 2000
    assert len(peer.server.log()) < 200_000
