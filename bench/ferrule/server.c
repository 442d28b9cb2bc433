// Ferrule's C server: WORK [MODE PORT]. Handlers run on the default pool, or on an event loop for `c+loop`, `wait` and
// `ask`. `c+threads` asks from the pool, with a blocked thread for each question.
#include "common.h"

#define OBJECT(...) "{\"type\": \"object\", " #__VA_ARGS__ "}"
#define PAIR OBJECT("required": ["a", "b"], "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}})
#define ONE(name, type) \
    "{\"type\": \"object\", \"required\": [\"" name "\"], \"properties\": {\"" name "\": {\"type\": \"" type "\"}}}"
#define SUM ONE("result", "integer")
#define ORDER                                                                                                        \
    OBJECT("required": ["customer", "items"], "properties": {                                                        \
        "customer": {"type": "object", "required": ["name", "email", "vip"], "properties": {                         \
            "name": {"type": "string"}, "email": {"type": "string"}, "vip": {"type": "boolean"}}},                   \
        "items": {"type": "array", "items": {"type": "object", "required": ["sku", "quantity", "cents"],             \
            "properties": {"sku": {"type": "string"}, "quantity": {"type": "integer"}, "cents": {"type": "integer"}}}}})
#define ROWS                                                                                                         \
    OBJECT("required": ["rows"], "properties": {"rows": {"type": "array", "items": {"type": "object",                \
        "required": ["key", "name", "email", "score", "active", "group"], "properties": {                            \
            "key": {"type": "integer"}, "name": {"type": "string"}, "email": {"type": "string"},                     \
            "score": {"type": "number"}, "active": {"type": "boolean"}, "group": {"type": "integer"}}}}})
#define HANDLER(name) static void name(void *data, const ferrule_call *call)

enum { TIMERS = 4096 };

static ferrule_server *server;
static ferrule_lane *lane;
static ferrule_str large;
static bool ended;
// Every wait is as long as the others, so they end in order.
static struct {
    ferrule_call *call;
    double due;
} timers[TIMERS];
static size_t timers_set, timers_rung;

static int64_t integer(ferrule_str json, const char *path) {
    int64_t value = 0;
    ferrule_json_int(json, path, &value);
    return value;
}

static int64_t argument(const ferrule_call *call, const char *name) { return integer(ferrule_call_arguments(call), name); }

HANDLER(add) { ferrule_call_reply_int(call, argument(call, "a") + argument(call, "b")); }

HANDLER(order) {
    int64_t total = 0;
    ferrule_cursor *items = NULL;
    ferrule_cursor_new(ferrule_call_arguments(call), "items", &items);
    for (ferrule_str item; ferrule_cursor_next(items, &item);) total += integer(item, "quantity") * integer(item, "cents");
    ferrule_cursor_free(items);
    ferrule_call_reply_int(call, total);
}

HANDLER(rows) {
    ferrule_writer *json = ferrule_writer_new();
    ferrule_writer_object(json, NULL);
    ferrule_writer_array(json, "rows");
    for (long key = argument(call, "a"), end = key + 200; key < end; key++) {
        char text[64];
        ferrule_writer_object(json, NULL);
        ferrule_writer_int(json, "key", key);
        ferrule_writer_string(json, "name", (ferrule_str){text, sprintf(text, "user %ld", key)});
        ferrule_writer_string(json, "email", (ferrule_str){text, sprintf(text, "user%ld@example.com", key)});
        ferrule_writer_double(json, "score", key + 0.5);
        ferrule_writer_bool(json, "active", key % 2 == 0);
        ferrule_writer_int(json, "group", key % 7);
        ferrule_writer_end(json);
    }
    ferrule_call_reply_json(call, ferrule_writer_view(json));
    ferrule_writer_free(json);
}

HANDLER(echo) {
    ferrule_str text = FERRULE_NONE;
    ferrule_call_string(call, "text", &text);
    ferrule_call_reply_text(call, text);
}

HANDLER(image) {
    ferrule_writer *json = ferrule_writer_new();
    ferrule_writer_array(json, NULL);
    ferrule_writer_object(json, NULL);
    ferrule_writer_string(json, "type", S("image"));
    ferrule_writer_string(json, "mimeType", S("image/png"));
    ferrule_writer_base64(json, "data", large);
    ferrule_call_reply_content(call, ferrule_writer_view(json), FERRULE_NONE);
    ferrule_writer_free(json);
}

HANDLER(progress) {
    for (int step = 1; step <= 10; step++) ferrule_call_progress(call, step, 10, FERRULE_NONE);
    add(data, call);
}

HANDLER(touch) {
    ferrule_server_notify_resource_updated(server, S("note://n0"), NULL);
    add(data, call);
}

static void answered(void *call, ferrule_str answer, const ferrule_error *error) {
    if (!error) ferrule_call_reply_int(call, argument(call, "a") + integer(answer, "/content/b"));
    ferrule_call_free(call);
}

HANDLER(ask) {
    if (lane) {
        ferrule_str question = S("{\"message\": \"And b?\", \"schema\": " ONE("b", "integer") "}");
        must(ferrule_call_start(call, S("elicit"), question, NULL, answered, ferrule_call_clone(call), NULL, NULL, &failure));
        return;
    }
    ferrule_text *answer;
    if (ferrule_call_elicit(call, S("And b?"), S(ONE("b", "integer")), &answer, NULL)) return;
    ferrule_call_reply_int(call, argument(call, "a") + integer(ferrule_text_view(answer), "/content/b"));
    ferrule_text_free(answer);
}

HANDLER(later) {
    if (timers_set - timers_rung == TIMERS) return;
    timers[timers_set % TIMERS].call = ferrule_call_clone(call);
    timers[timers_set++ % TIMERS].due = now() + 0.01;
}

HANDLER(read_large) { ferrule_call_reply_text(call, large); }

// Replies with `data`, followed by the argument `text` if there is one.
HANDLER(prefixed) {
    char reply[128];
    ferrule_str text = S("");
    ferrule_call_string(call, "text", &text);
    snprintf(reply, sizeof reply, "%s%s", (const char *)data, text.ptr);
    ferrule_call_reply_text(call, S(reply));
}

static const struct tool {
    const char *name;
    ferrule_handler handler;
    const char *input, *output, *options;
} TOOLS[] = {
    {"add", add, PAIR, SUM, "{\"wrap_output\": true}"},
    {"order", order, ORDER, SUM, "{\"wrap_output\": true}"},
    {"rows", rows, ONE("a", "integer"), ROWS, ""},
    {"echo", echo, ONE("text", "string"), NULL, ""},
    {"image", image, "{\"type\": \"object\"}", NULL, ""},
    {"progress", progress, PAIR, SUM, "{\"wrap_output\": true}"},
    {"touch", touch, PAIR, SUM, "{\"wrap_output\": true}"},
    {"ask", ask, ONE("a", "integer"), SUM, "{\"wrap_output\": true}"},
    {"wait", later, PAIR, SUM, "{\"wrap_output\": true}"},
    {"task", add, PAIR, SUM, "{\"wrap_output\": true, \"task\": \"required\"}"},
};

static void offer(const char *kind, ferrule_str definition, const char *options, ferrule_handler handler, const char *data) {
    must(ferrule_server_add(server, S(kind), definition, S(options), handler, strdup(data), free, &failure));
}

static void offer_tool(const char *name, const struct tool *tool, const char *options) {
    ferrule_writer *json = ferrule_writer_new();
    ferrule_writer_object(json, NULL);
    ferrule_writer_string(json, "name", S(name));
    if (tool == TOOLS) ferrule_writer_string(json, "description", S("Add two integers."));
    ferrule_writer_json(json, "inputSchema", S(tool->input));
    if (tool->output) ferrule_writer_json(json, "outputSchema", S(tool->output));
    offer("tool", ferrule_writer_view(json), options, tool->handler, "");
    ferrule_writer_free(json);
}

static void offer_work(const char *work, size_t size) {
    for (const struct tool *tool = TOOLS; tool < TOOLS + sizeof TOOLS / sizeof *TOOLS; tool++)
        if (is(tool->name, is(work, "plain") ? "add" : work)) offer_tool(tool->name, tool, tool->options);
    if (is(work, "prompt"))
        offer("prompt", FERRULE_JSON({"name": "review", "arguments": [{"name": "text", "required": true}]}), "", prefixed, "Review ");
    if (is(work, "touch")) offer("resource", FERRULE_JSON({"uri": "note://n0", "name": "n0"}), "", prefixed, "note 0");
    if (is(work, "text")) offer("resource", FERRULE_JSON({"uri": "note://big", "name": "big"}), "", read_large, "");
    if (is(work, "text") || is(work, "image")) {
        char *bytes = malloc(size);
        for (size_t n = 0; n < size; n++) bytes[n] = *work == 't' ? "123456789\n"[n % 10] : (char)n;
        large = (ferrule_str){bytes, size};
        return;
    }
    for (size_t n = 0; n < size; n++) {
        char text[128], note[32];
        bool fixed = is(work, "resources");
        if (is(work, "tools")) {
            sprintf(text, "add%04zu", n);
            offer_tool(text, TOOLS, TOOLS->options);
            continue;
        }
        sprintf(note, fixed ? "note %zu" : "note %zu ", n);
        sprintf(text, fixed ? "{\"uri\": \"note://n%zu\", \"name\": \"n%zu\"}" : "{\"uriTemplate\": \"note://n%zu/{text}\", \"name\": \"n%zu\"}", n, n);
        offer("resource", S(text), "", prefixed, note);
    }
}

// Answers the waits that are over, and gives the milliseconds until the next is, or -1.
static int ring_timers(void) {
    for (double time = now(); timers_rung < timers_set; timers_rung++) {
        double left = timers[timers_rung % TIMERS].due - time;
        if (left > 0) return (int)(left * 1000) + 1;
        add(NULL, timers[timers_rung % TIMERS].call);
        ferrule_call_free(timers[timers_rung % TIMERS].call);
    }
    return -1;
}

static void end(void *data, ferrule_str result, const ferrule_error *error) { ended = true; }

int main(int argc, char **argv) {
    const char *work = strtok(argv[1], ":"), *size = strtok(NULL, "");
    const char *contender = getenv("BENCH_CONTENDER"), *options = getenv("BENCH_OPTIONS");
    if (is(work, "task")) options = "{\"name\": \"c\", \"task_ttl\": 1, \"max_tasks\": 1000000}";
    if (is(contender, "c+loop") || is(work, "wait") || (is(work, "ask") && !is(contender, "c+threads")))
        lane = ferrule_lane_new_polled();
    must(ferrule_server_new(lane, S(options ? options : "{\"name\": \"c\"}"), NULL, &server, &failure));
    offer_work(work, size ? strtoul(size, NULL, 10) : 0);
    if (is(contender, "c+guards-elsewhere")) {
        offer_tool("confirmed", TOOLS, "{\"confirm\": true, \"rate_limit\": {\"calls\": 1, \"per\": 1}, \"timeout\": 1}");
        offer_tool("cached", TOOLS, "{\"cache_ttl\": 1, \"max_concurrency\": 1, \"max_result_size\": 1000}");
    }
    if (argc > 3) {
        ferrule_writer *json = ferrule_writer_new();
        ferrule_writer_object(json, NULL);
        ferrule_writer_json(json, "port", S(argv[3]));
        if (is(argv[2], "https")) ferrule_writer_json(json, "tls", FERRULE_JSON({"cert_file": "cert.pem", "key_file": "key.pem"}));
        must(ferrule_server_listen(server, ferrule_writer_view(json), NULL, &failure));
        ferrule_writer_free(json);
    }
    if (lane) {
        ferrule_str operation = S(argc > 3 ? "stopped" : "serve_stdio");
        must(ferrule_server_start(server, operation, FERRULE_NONE, NULL, end, NULL, NULL, NULL, &failure));
        while (!ended) turn(lane, ring_timers());
    } else {
        must(ferrule_server_run(server, &failure));
    }
    ferrule_server_free(server);
    ferrule_lane_free(lane);
    return 0;
}
