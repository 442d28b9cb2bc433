// ferrule.hpp. It takes a case's name, as the programs that use check.h do.
#include <poll.h>

#include <cmath>
#include <iostream>
#include <thread>

#include <ferrule.hpp>

using namespace ferrule;

#define CHECK(...) \
    ((__VA_ARGS__) ? void() : (std::cerr << __FILE__ << ':' << __LINE__ << ": " #__VA_ARGS__ "\n", std::abort()))

namespace {

template <class Body> Error thrown_by(Body body) {
    try {
        body();
    } catch (const Error &error) {
        return error;
    }
    std::cerr << "nothing was thrown\n";
    std::abort();
}

std::string text_of(const Json &result) { return result["/content/0/text"].as<std::string>(); }

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

void json_converts_both_ways_and_refuses_what_does_not_fit() {
    std::map<std::string, std::vector<std::optional<double>>> table{{"a\"", {1.5, std::nullopt}}, {"b", {}}};
    CHECK(Json(table).as<decltype(table)>() == table);
    CHECK(Json(UINT64_MAX).as<uint64_t>() == UINT64_MAX && Json(std::vector<bool>{true})[0].as<bool>());
    CHECK(Json::object({{"a", nullptr}, {"gone", Json()}, {"b", Json::array({1, "x"})}}).text() ==
          R"({"a":null,"b":[1,"x"]})");
    CHECK("2.0"_mcp.as<int>() == 2 && !"{}"_mcp["x"][3].exists());
    CHECK(thrown_by([] { Json(300).as<uint8_t>(); }).status() == FERRULE_WRONG_TYPE);
    CHECK(thrown_by([] { Json(-1).as<uint64_t>(); }).status() == FERRULE_WRONG_TYPE);
    CHECK(thrown_by([] { Json().as<std::string>(); }).status() == FERRULE_NOT_FOUND);
    CHECK(has(thrown_by([] { Json(std::vector<double>{0, NAN}); }).what(), "/1"));
}

void a_lambda_is_a_tool_with_a_schema_from_its_types() {
    Server server("test");
    server.tool("sum", "Sums.", {"numbers", "start"}, [](const std::vector<int> &numbers, std::optional<int> start) {
        int sum = start.value_or(0);
        for (int number : numbers) sum += number;
        return sum;
    });
    server.tool("nothing", "Gives nothing.", {}, [] {});
    Client client(server);
    CHECK(text_of(client.call_tool("sum", R"({"numbers": [1, 2]})"_mcp)) == "3");
    CHECK(text_of(client.call_tool("sum", R"({"numbers": [1], "start": 9})"_mcp)) == "10");
    CHECK(client.call_tool("nothing")["content"].text() == "[]");
    for (Json wrong : {R"({"numbers": ["x"]})"_mcp, R"({"numbers": [1e10]})"_mcp, "{}"_mcp}) {
        Json result = client.call_tool("sum", wrong);
        CHECK(result["isError"].as<bool>() && has(text_of(result), "numbers"));
    }
    CHECK(has(client.list("tools").text(), R"("required":["numbers"])"));
    CHECK(thrown_by([&] { server.tool("odd", "Odd.", {"a"}, [](int, int) {}); }).status() == FERRULE_INVALID);
}

void exceptions_stop_at_the_boundary_and_only_meant_messages_show() {
    std::promise<void> logged;
    Callbacks callbacks;
    callbacks.notice("on_log", [&](const Json &line) {
        if (has(line.text(), "secret")) logged.set_value();
    });
    Server server("test", callbacks);
    server.tool("fail", "Fails.", {"kind"}, [](int kind) {
        if (kind == 0) throw ToolError("refused");
        if (kind == 1) throw McpError(1234, "custom");
        if (kind == 2) throw std::out_of_range("secret");
        throw kind;
    });
    Client client(server);
    auto fail = [&](int kind) { return client.call_tool("fail", Json::object({{"kind", kind}})); };
    CHECK(text_of(fail(0)) == "refused");
    CHECK(thrown_by([&] { fail(1); }).code() == 1234);
    Json unexpected = fail(2);
    CHECK(has(text_of(unexpected), "std::out_of_range") && !has(unexpected.text(), "secret"));
    logged.get_future().wait();
    CHECK(fail(3)["isError"].as<bool>());
}

void futures_give_results_and_can_be_cancelled() {
    std::promise<Call> kept;
    Server server("test");
    server.tool("twice", "Doubles.", {"n"}, [](int n) { return 2 * n; });
    server.tool("keep", "Never ends.", {}, [&](Call &call) { kept.set_value(call); });
    Client client(server);
    std::vector<Future> futures;
    for (int n = 0; n < 50; n++) futures.push_back(client.call_tool_async("twice", Json::object({{"n", n}})));
    for (int n = 0; n < 50; n++) CHECK(text_of(futures[n].get()) == std::to_string(2 * n));
    Future stuck = client.call_tool_async("keep");
    Call call = kept.get_future().get();
    stuck.cancel();
    CHECK(thrown_by([&] { stuck.get(); }).status() == FERRULE_CANCELLED);
    while (!call.is_cancelled()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void a_tool_asks_the_user_and_a_callback_that_throws_fails_the_question() {
    Server server("test");
    server.tool("greet", "Greets.", {"word"}, [](Call &call, const std::string &word) {
        Json answer = call.elicit("Name?", R"({"type": "object", "properties": {"name": {"type": "string"}}})"_mcp);
        return word + ", " + answer["/content/name"].as<std::string>();
    });
    Callbacks good, bad;
    good.question("on_elicit", [](const Json &) { return R"({"action": "accept", "content": {"name": "Ada"}})"_mcp; });
    bad.question("on_elicit", [](const Json &) -> Json { throw std::runtime_error("no terminal"); });
    CHECK(text_of(Client(server, {}, good).call_tool("greet", R"({"word": "Hi"})"_mcp)) == "Hi, Ada");
    CHECK(thrown_by([&] { Client(server, {}, bad).call_tool("greet", R"({"word": "Hi"})"_mcp); }).status() !=
          FERRULE_TIMEOUT);
}

void a_verifier_that_throws_refuses_the_caller() {
    Callbacks callbacks;
    callbacks.question("/auth/verify", [](const Json &token) -> Json { throw std::runtime_error(token.as<std::string>()); });
    Server server("test", callbacks);
    Client client(Json::object({{"url", server.listen(R"({"port": 0})"_mcp)}, {"auth", R"({"token": "s3cret"})"_mcp}}));
    CHECK(thrown_by([&] { client.list("tools"); }).status() != FERRULE_TIMEOUT);
}

void on_a_polled_lane_get_throws_and_a_continuation_runs() {
    Lane lane = Lane::polled();
    auto captured = std::make_shared<std::string>("hello");
    std::string text;
    {
        Server server("test", {}, lane);
        server.tool("greet", "Greets.", {}, [captured] { return *captured; });
        Client client(server, {}, {}, lane);
        Future future =
            client.call_tool_async("greet", {}, {}, {}, [&](std::future<Json> done) { text = text_of(done.get()); });
        CHECK(has(thrown_by([&] { future.get(); }).what(), "would block"));
        for (pollfd watched{static_cast<int>(lane.descriptor()), POLLIN, 0}; text.empty(); lane.dispatch())
            poll(&watched, 1, -1);
        CHECK(text == "hello" && text_of(future.get()) == "hello");
    }
    CHECK(captured.use_count() == 1);
}

void a_host_asks_for_approval_and_calls_a_server_over_http() {
    Server server("test");
    server.tool("echo", "Echoes.", {"text"}, [](std::string text) { return text; });
    Json config = Json::object(
        {{"mcpServers", Json::object({{"web", Json::object({{"url", server.listen(R"({"port": 0})"_mcp)}})}})}});
    Callbacks callbacks;
    callbacks.question("on_approve",
                       [](const Json &call) { return call["/arguments/text"].as<std::string>() == "fine"; });
    Host host(Json::object({{"config", config}, {"policy", R"({"default": "ask"})"_mcp}}), callbacks);
    host.perform("start");
    CHECK(text_of(host.call_tool_async("web__echo", R"({"text": "fine"})"_mcp).get()) == "fine");
    CHECK(has(thrown_by([&] { host.call_tool("web__echo", R"({"text": "not so"})"_mcp); }).what(), "not approved"));
    CHECK(has(host.perform("tools_for", R"({"api": "anthropic"})"_mcp).text(), "web__echo"));
    host.close();
}

}  // namespace

#define CASE(function) {#function, function}

int main(int argc, char **argv) {
    const std::map<std::string, void (*)()> cases{
        CASE(json_converts_both_ways_and_refuses_what_does_not_fit),
        CASE(a_lambda_is_a_tool_with_a_schema_from_its_types),
        CASE(exceptions_stop_at_the_boundary_and_only_meant_messages_show),
        CASE(futures_give_results_and_can_be_cancelled),
        CASE(a_tool_asks_the_user_and_a_callback_that_throws_fails_the_question),
        CASE(a_verifier_that_throws_refuses_the_caller),
        CASE(on_a_polled_lane_get_throws_and_a_continuation_runs),
        CASE(a_host_asks_for_approval_and_calls_a_server_over_http),
    };
    if (argc > 1) return cases.at(argv[1])(), 0;
    for (const auto &[name, run] : cases) std::cerr << name << '\n', run();
}
