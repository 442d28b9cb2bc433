// Servers, clients, callbacks and operations, in one process.
#include "check.h"

static void a_failure_writes_no_output_and_names_the_unknown_option(void) {
    ferrule_server *server = (ferrule_server *)&server;
    ferrule_client *client = NULL;
    FAILS(FERRULE_INVALID, "nmae", ferrule_server_new(NULL, JSON({"nmae": "x"}), NULL, &server, &error));
    FAILS(FERRULE_INVALID, "timeuot",
          ferrule_client_new(NULL, JSON({"command": ["x"], "timeuot": 1}), NULL, &client, &error));
    FAILS(FERRULE_INVALID, "UTF-8", ferrule_server_new(NULL, S("\xff"), NULL, &server, &error));
    CHECK(server == (ferrule_server *)&server && client == NULL);
}

static void a_destructor_runs_once_on_failure_replacement_removal_and_free(void) {
    struct probe first = {0}, twin = {0}, second = {0}, third = {0};
    ferrule_str tool = JSON({"name": "tool", "inputSchema": {"type": "object"}});
    ferrule_server *server = server_with(NULL, say_hello, &first);
    CHECK(ferrule_server_add(server, S("tool"), tool, FERRULE_NONE, say_hello, &twin, destroy_probe, NULL) !=
          FERRULE_OK);
    CHECK(twin.destroyed == 1 && first.destroyed == 0);
    MUST(ferrule_server_add(server, S("tool"), tool, JSON({"replace": true}), say_hello, &second, destroy_probe,
                            &error));
    CHECK(first.destroyed == 1 && second.destroyed == 0);
    bool removed = false;
    MUST(ferrule_server_remove(server, S("tool"), S("tool"), &removed, &error));
    CHECK(removed && second.destroyed == 1);
    MUST(ferrule_server_add(server, S("tool"), tool, FERRULE_NONE, say_hello, &third, destroy_probe, &error));
    ferrule_server_free(server);
    CHECK(first.destroyed == 1 && twin.destroyed == 1 && second.destroyed == 1 && third.destroyed == 1);
}

static void a_kept_call_is_answered_later_from_another_thread(void) {
    struct probe handler = {0}, done = {0};
    ferrule_server *server = server_with(NULL, keep_call, &handler);
    ferrule_client *client = client_of(NULL, server);
    ferrule_op *op = start_tool(client, &done);
    EVENTUALLY(LOAD(handler.kept));
    CHECK(ferrule_op_wait(op, 0.01, NULL, NULL) == FERRULE_PENDING);
    ferrule_call_reply_text(handler.kept, S("first"));
    ferrule_call_reply_text(handler.kept, S("second"));
    ferrule_text *result;
    MUST(ferrule_op_wait(op, -1, &result, &error));
    check_text(result, "first");
    CHECK(done.runs == 1 && done.destroyed == 1 && done.status == FERRULE_OK);
    ferrule_op_free(op), ferrule_call_free(handler.kept), ferrule_client_free(client), ferrule_server_free(server);
}

static void cancelling_ends_the_operation_once_and_reaches_the_handler(void) {
    struct probe handler = {0}, done = {0};
    ferrule_server *server = server_with(NULL, keep_call, &handler);
    ferrule_client *client = client_of(NULL, server);
    ferrule_op *op = start_tool(client, &done);
    EVENTUALLY(LOAD(handler.kept));
    CHECK(!ferrule_call_is_cancelled(handler.kept));
    ferrule_op_cancel(op), ferrule_op_cancel(op);
    FAILS(FERRULE_CANCELLED, "", ferrule_op_wait(op, -1, NULL, &error));
    EVENTUALLY(ferrule_call_is_cancelled(handler.kept));
    ferrule_call_reply_text(handler.kept, S("too late"));
    ferrule_op_free(op), ferrule_call_free(handler.kept), ferrule_client_free(client), ferrule_server_free(server);
    CHECK(done.runs == 1 && done.destroyed == 1);
}

HANDLER(forget_to_reply) {}

HANDLER(reply_with_bad_bytes) { CHECK(ferrule_call_reply_text(call, S("\xff")) == FERRULE_INVALID); }

HANDLER(reply_with_bad_json) { CHECK(ferrule_call_reply_json(call, S("{\"a\":")) == FERRULE_INVALID); }

static void a_missing_or_malformed_reply_fails_the_call(void) {
    ferrule_handler handlers[] = {forget_to_reply, reply_with_bad_bytes, reply_with_bad_json};
    for (size_t i = 0; i < COUNT(handlers); i++) {
        ferrule_server *server = server_with(NULL, handlers[i], NULL);
        ferrule_client *client = client_of(NULL, server);
        ferrule_text *result = NULL;
        ferrule_status status =
            ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, &result, NULL);
        CHECK(status == FERRULE_PROTOCOL || same(part(ferrule_text_view(result), "isError"), "true"));
        ferrule_text_free(result), ferrule_client_free(client), ferrule_server_free(server);
    }
}

HANDLER(remove_own_tool) {
    struct {
        struct probe probe;
        ferrule_server *server;
    } *state = data;
    MUST(ferrule_server_remove(state->server, S("tool"), S("tool"), NULL, &error));
    CHECK(LOAD(state->probe.destroyed) == 0);
    say_hello(NULL, call);
}

static void a_handler_can_remove_itself_and_outlives_that(void) {
    struct {
        struct probe probe;
        ferrule_server *server;
    } state = {{0}, NULL};
    state.server = server_with(NULL, remove_own_tool, &state.probe);
    ferrule_client *client = client_of(NULL, state.server);
    check_tool(client, "hello");
    EVENTUALLY(LOAD(state.probe.destroyed) == 1);
    ferrule_client_free(client), ferrule_server_free(state.server);
}

HANDLER(count_to_200) {
    for (int i = 1; i <= 200; i++) ferrule_call_progress(call, i, 200, FERRULE_NONE);
    say_hello(NULL, call);
}

static void note_progress(void *data, ferrule_str report) {
    double progress = 0;
    ferrule_json_double(report, "progress", &progress);
    CHECK(progress == BUMP(*(int *)data));
}

static void progress_arrives_in_order_and_before_the_result(void) {
    int seen = 0;
    ferrule_server *server = server_with(NULL, count_to_200, NULL);
    ferrule_client *client = client_of(NULL, server);
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_notice(callbacks, "on_progress", note_progress, &seen, NULL);
    MUST(ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, callbacks, NULL, &error));
    CHECK(seen == 200);
    seen = 0;
    ferrule_op *op;
    MUST(ferrule_client_start_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, callbacks, NULL, NULL, NULL, &op,
                                        &error));
    ferrule_callbacks_free(callbacks);
    MUST(ferrule_op_wait(op, -1, NULL, &error));
    CHECK(LOAD(seen) == 200);
    ferrule_op_free(op), ferrule_client_free(client), ferrule_server_free(server);
}

HANDLER(count_and_ask) {
    ferrule_text *answer;
    BUMP(((struct probe *)data)->runs);
    MUST(ferrule_call_elicit(call, S("Name?"), JSON({"type": "object", "properties": {"name": {"type": "string"}}}),
                             &answer, &error));
    ferrule_call_reply_text(call, ferrule_text_view(answer));
    ferrule_text_free(answer);
}

static void keep_answer(void *kept, ferrule_str params, const ferrule_answer *answer) {
    STORE(*(ferrule_answer **)kept, ferrule_answer_clone(answer));
}

static void a_handler_that_waits_for_an_answer_runs_once_and_holds_up_no_other(void) {
    ferrule_str eras[] = {JSON({"protocol": "modern"}), JSON({"protocol": "legacy"})};
    for (size_t i = 0; i < COUNT(eras); i++) {
        struct probe handler = {0}, done = {0};
        ferrule_answer *answer = NULL;
        ferrule_lane *one_thread = ferrule_lane_new_pool(1);
        ferrule_server *server = server_with(one_thread, count_and_ask, &handler);
        MUST(ferrule_server_add_tool(server, S("quick"), S("Quick."), FERRULE_NONE, say_hello, NULL, NULL, &error));
        ferrule_callbacks *callbacks = ferrule_callbacks_new();
        ferrule_callbacks_question(callbacks, "on_elicit", keep_answer, &answer, NULL);
        ferrule_client *client;
        MUST(ferrule_client_new_in_memory(NULL, server, eras[i], callbacks, &client, &error));
        ferrule_op *op = start_tool(client, &done);
        EVENTUALLY(LOAD(answer));
        MUST(ferrule_client_call_tool(client, S("quick"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, &error));
        ferrule_answer_send(answer, JSON({"action": "accept", "content": {"name": "Ada"}}));
        ferrule_text *result;
        MUST(ferrule_op_wait(op, -1, &result, &error));
        check_text(result, "Ada");
        CHECK(handler.runs == 1);
        ferrule_answer_free(answer), ferrule_callbacks_free(callbacks), ferrule_op_free(op);
        ferrule_client_free(client), ferrule_server_free(server), ferrule_lane_free(one_thread);
    }
}

struct relisting {
    ferrule_client *client;
    int listed, released;
};

static void relist_and_linger(void *data, ferrule_str notification) {
    struct relisting *state = data;
    ferrule_text *list;
    if (!ferrule_json_equals(notification, "method", S("notifications/tools/list_changed"))) return;
    MUST(ferrule_client_perform(state->client, S("list"), JSON({"kind": "tools"}), NULL, &list, &error));
    CHECK(strstr(ferrule_text_view(list).ptr, "\"late\""));
    ferrule_text_free(list);
    STORE(state->listed, 1);
    EVENTUALLY(LOAD(state->released));
}

static void a_notice_may_block_on_its_own_client_and_holds_up_no_blocking_call(void) {
    struct relisting state = {0};
    ferrule_server *server = server_with(NULL, say_hello, NULL);
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_notice(callbacks, "on_notification", relist_and_linger, &state, NULL);
    MUST(ferrule_client_new_in_memory(NULL, server, JSON({"protocol": "legacy"}), callbacks, &state.client, &error));
    check_tool(state.client, "hello");
    MUST(ferrule_server_add_tool(server, S("late"), S("Late."), FERRULE_NONE, say_hello, NULL, NULL, &error));
    EVENTUALLY(LOAD(state.listed));
    check_tool(state.client, "hello");
    STORE(state.released, 1);
    ferrule_callbacks_free(callbacks), ferrule_client_free(state.client), ferrule_server_free(server);
}

HANDLER(pass_on) {
    ferrule_text *result = NULL;
    ferrule_error *error = NULL;
    BUMP(*(int *)data);
    if (ferrule_call_perform(call, S("next"), FERRULE_NONE, NULL, &result, &error))
        ferrule_call_fail_with(call, error);
    else
        ferrule_call_reply_result(call, ferrule_text_view(result));
    ferrule_text_free(result), ferrule_error_free(error);
}

static void a_mounted_client_serves_its_tools(void) {
    ferrule_server *inner = server_with(NULL, say_hello, NULL), *gateway;
    ferrule_client *upstream = client_of(NULL, inner);
    MUST(ferrule_server_new(NULL, JSON({"name": "gateway"}), NULL, &gateway, &error));
    MUST(ferrule_server_mount_client(gateway, upstream, FERRULE_NONE, &error));
    ferrule_client *client = client_of(NULL, gateway);
    check_tool(client, "hello");
    ferrule_client_free(client), ferrule_server_free(gateway), ferrule_client_free(upstream),
        ferrule_server_free(inner);
}

static void verify_token(void *data, ferrule_str token, const ferrule_answer *answer) {
    ferrule_answer_send(answer, ferrule_json_equals(token, NULL, S("good")) ? JSON({"subject": "ada"}) : JSON(null));
}

static void note_audit(void *seen, ferrule_str record) {
    if (ferrule_json_equals(record, "caller", S("ada"))) BUMP(*(int *)seen);
}

static void *run_server(void *server) {
    MUST(ferrule_server_run(server, &error));
    return NULL;
}

static ferrule_client *client_with_token(ferrule_text *address, const char *token) {
    ferrule_client *client;
    ferrule_writer *options = new_object();
    copy_member(options, "url", ferrule_text_view(address), "url");
    ferrule_writer_object(options, "auth");
    ferrule_writer_string(options, "token", S(token));
    MUST(ferrule_client_new(NULL, ferrule_writer_view(options), NULL, &client, &error));
    ferrule_writer_free(options);
    return client;
}

static void an_http_server_verifies_and_audits_through_callbacks_until_it_is_stopped(void) {
    int audited = 0;
    ferrule_server *server;
    ferrule_text *address;
    pthread_t runner;
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_question(callbacks, "/auth/verify", verify_token, NULL, NULL);
    ferrule_callbacks_notice(callbacks, "audit", note_audit, &audited, NULL);
    MUST(ferrule_server_new(NULL, JSON({"name": "test"}), callbacks, &server, &error));
    MUST(ferrule_server_add_tool(server, S("tool"), S("A tool."), FERRULE_NONE, say_hello, NULL, NULL, &error));
    MUST(ferrule_server_listen(server, JSON({"port": 0}), &address, &error));
    CHECK(pthread_create(&runner, NULL, run_server, server) == 0);

    ferrule_client *known = client_with_token(address, "good"), *stranger = client_with_token(address, "bad");
    check_tool(known, "hello");
    ferrule_status refusal =
        ferrule_client_call_tool(stranger, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, NULL);
    CHECK(refusal == FERRULE_AUTH || refusal == FERRULE_HTTP);
    EVENTUALLY(LOAD(audited) == 1);
    ferrule_server_stop(server);
    pthread_join(runner, NULL);
    FAILS(FERRULE_CONNECTION, "",
          ferrule_client_call_tool(known, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, &error));
    ferrule_client_free(known), ferrule_client_free(stranger), ferrule_text_free(address);
    ferrule_callbacks_free(callbacks), ferrule_server_free(server);
}

static void note_slowly(void *seen, ferrule_str record) {
    pause_for(0.002);
    BUMP(*(int *)seen);
}

static void freeing_a_server_first_delivers_its_audit_records(void) {
    int audited = 0;
    ferrule_server *server;
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_notice(callbacks, "audit", note_slowly, &audited, NULL);
    MUST(ferrule_server_new(NULL, JSON({"name": "test"}), callbacks, &server, &error));
    MUST(ferrule_server_add_tool(server, S("tool"), S("A tool."), FERRULE_NONE, say_hello, NULL, NULL, &error));
    ferrule_client *client = client_of(NULL, server);
    for (int i = 0; i < 20; i++) check_tool(client, "hello");
    ferrule_client_free(client), ferrule_server_free(server), ferrule_callbacks_free(callbacks);
    CHECK(LOAD(audited) == 20);
}

HANDLER(echo_n) {
    int64_t n = -1;
    ferrule_call_int(call, "n", &n);
    ferrule_call_reply_int(call, n);
}

static void *call_many_times(void *client) {
    static int last;
    for (int i = 0; i < 10; i++) {
        char number[16];
        ferrule_text *result;
        ferrule_writer *arguments = new_object();
        int n = 1000 + BUMP(last);
        ferrule_writer_int(arguments, "n", n);
        MUST(ferrule_client_call_tool(client, S("tool"), ferrule_writer_view(arguments), FERRULE_NONE, NULL, &result,
                                      &error));
        snprintf(number, sizeof number, "%d", n);
        check_text(result, number);
        ferrule_writer_free(arguments);
    }
    return NULL;
}

static void more_callers_than_threads_pass_through_middleware_and_get_their_own_answers(void) {
    int seen = 0;
    pthread_t callers[6];
    ferrule_lane *lane = ferrule_lane_new_pool(1);
    ferrule_server *server = server_with(lane, echo_n, NULL);
    MUST(ferrule_server_add(server, S("middleware"), JSON({"name": "count"}), FERRULE_NONE, pass_on, &seen, NULL,
                            &error));
    ferrule_client *client = client_of(NULL, server);
    for (size_t i = 0; i < COUNT(callers); i++) CHECK(pthread_create(&callers[i], NULL, call_many_times, client) == 0);
    for (size_t i = 0; i < COUNT(callers); i++) pthread_join(callers[i], NULL);
    CHECK(LOAD(seen) >= 60);
    ferrule_client_free(client), ferrule_server_free(server), ferrule_lane_free(lane);
}

static void a_stop_that_comes_before_run_is_not_lost(void) {
    ferrule_server *server = server_with(NULL, say_hello, NULL);
    FAILS(FERRULE_INVALID, "ferrule_server_listen",
          ferrule_server_command(server, S("listen"), FERRULE_NONE, NULL, &error));
    MUST(ferrule_server_listen(server, JSON({"port": 0}), NULL, &error));
    ferrule_server_stop(server);
    run_server(server);
    ferrule_server_free(server);
}

// Plays an HTTP client whose server is down for repairs. The probe counts parts read, and requests closed.
static void carry(void *data, ferrule_str input, const ferrule_answer *answer) {
    struct probe *probe = data;
    ferrule_text *action;
    CHECK(ferrule_json_string(input, "action", &action) == FERRULE_OK);
    const char *name = ferrule_text_view(action).ptr;
    if (strcmp(name, "send") == 0) ferrule_answer_send(answer, JSON({"status": 403, "headers": []}));
    if (strcmp(name, "read") == 0) ferrule_answer_send(answer, BUMP(probe->runs) == 1 ? JSON("cmVwYWlycw==") : JSON(null));
    if (strcmp(name, "close") == 0) BUMP(probe->destroyed);
    ferrule_text_free(action);
}

static void the_programs_own_http_client_is_asked_to_send_read_and_close(void) {
    struct probe probe = {0};
    ferrule_client *client;
    ferrule_error *refusal = NULL;
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_question(callbacks, "http_client", carry, &probe, NULL);
    MUST(ferrule_client_new(NULL, JSON({"url": "http://localhost/mcp"}), callbacks, &client, &error));
    CHECK(ferrule_client_perform(client, S("connect"), FERRULE_NONE, NULL, NULL, &refusal) != FERRULE_OK);
    CHECK(strstr(ferrule_error_json(refusal).ptr, "repairs"));
    EVENTUALLY(LOAD(probe.destroyed) == 1);
    ferrule_error_free(refusal), ferrule_client_free(client), ferrule_callbacks_free(callbacks);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_failure_writes_no_output_and_names_the_unknown_option),
        CASE(a_destructor_runs_once_on_failure_replacement_removal_and_free),
        CASE(a_kept_call_is_answered_later_from_another_thread),
        CASE(cancelling_ends_the_operation_once_and_reaches_the_handler),
        CASE(a_missing_or_malformed_reply_fails_the_call),
        CASE(a_handler_can_remove_itself_and_outlives_that),
        CASE(progress_arrives_in_order_and_before_the_result),
        CASE(a_handler_that_waits_for_an_answer_runs_once_and_holds_up_no_other),
        CASE(a_notice_may_block_on_its_own_client_and_holds_up_no_blocking_call),
        CASE(a_mounted_client_serves_its_tools),
        CASE(an_http_server_verifies_and_audits_through_callbacks_until_it_is_stopped),
        CASE(freeing_a_server_first_delivers_its_audit_records),
        CASE(more_callers_than_threads_pass_through_middleware_and_get_their_own_answers),
        CASE(a_stop_that_comes_before_run_is_not_lost),
        CASE(the_programs_own_http_client_is_asked_to_send_read_and_close),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
