// The server that the official conformance suite expects.
#include <stdarg.h>

#include "../../fixtures/c/support.h"

#define PIXEL "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
#define SILENCE "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA=="

#define WORDS(words) {"type": "text", "text": words}
#define IMAGE {"type": "image", "mimeType": "image/png", "data": PIXEL}
#define EMBEDDED(uri, mime, text) {"type": "resource", "resource": {"uri": uri, "mimeType": mime, "text": text}}
#define FROM_USER(...) {"role": "user", "content": __VA_ARGS__}
#define FORM(name, kind) {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}
#define ELICITATION(message, name, kind) \
    {"method": "elicitation/create", "params": {"message": message, "requestedSchema": FORM(name, kind)}}
#define ASK_NAME TEXT({"key": "user_name", "message": "What is your name?", "schema": FORM("name", "string")})

static ferrule_server *server;

static void reply_format(const ferrule_call *call, const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ferrule_call_reply_text(call, S(text));
}

// Performs one of the call's operations. If that fails, so does the call, and this gives NULL.
static ferrule_text *perform(const ferrule_call *call, const char *name, ferrule_str args) {
    ferrule_text *result = NULL;
    ferrule_error *error = NULL;
    if (ferrule_call_perform(call, S(name), args, NULL, &result, &error)) ferrule_call_fail_with(call, error);
    ferrule_error_free(error);
    return result;
}

// Replies with `prefix` and the part of `answer` at `path`, or all of it if it has no such part. Frees `answer`.
static void reply_answer(const ferrule_call *call, const char *prefix, ferrule_text *answer, const char *path) {
    ferrule_text *text = NULL;
    ferrule_json_string(ferrule_text_view(answer), path, &text);
    if (answer) reply_format(call, "%s%s", prefix, ferrule_text_view(text ? text : answer).ptr);
    ferrule_text_free(text);
    ferrule_text_free(answer);
}

// Content: `data` is what to reply with.

HANDLER(give_text) { ferrule_call_reply_text(call, S(data)); }

HANDLER(give_content) { ferrule_call_reply_content(call, S(data), FERRULE_NONE); }

HANDLER(give_json) { ferrule_call_reply_json(call, S(data)); }

HANDLER(give_error) { ferrule_call_fail(call, S(data)); }

HANDLER(give_arguments) { ferrule_call_reply_json(call, ferrule_call_arguments(call)); }

HANDLER(give_pixel) {
    ferrule_text *bytes = NULL;
    ferrule_json_base64(JSON(PIXEL), NULL, &bytes);
    ferrule_call_reply_bytes(call, ferrule_text_view(bytes));
    ferrule_text_free(bytes);
}

// Notifications

HANDLER(log_thrice) {
    static const char *const lines[] = {"Tool execution started", "Tool processing data", "Tool execution completed"};
    for (size_t i = 0; i < COUNT(lines); i++, pause_for(0.05)) ferrule_call_log(call, S("info"), S(lines[i]));
    ferrule_call_reply_text(call, S("Logged."));
}

HANDLER(report_progress) {
    for (int done = 0; done <= 100; done += 50, pause_for(0.05)) ferrule_call_progress(call, done, 100, FERRULE_NONE);
    ferrule_call_reply_text(call, S("Done."));
}

HANDLER(close_stream) {
    ferrule_call_command(call, S("close_stream"), FERRULE_NONE, NULL, NULL);
    pause_for(0.1);
    ferrule_call_reply_text(call, S("Reconnected."));
}

// `data` is the kind of entry whose list changes.
HANDLER(change_list) {
    ferrule_str tool = JSON({"name": "passing", "description": "Passes.", "inputSchema": {"type": "object"}});
    ferrule_str definition = strcmp(data, "tool") == 0 ? tool : JSON({"name": "passing"});
    MUST(ferrule_server_add(server, S(data), definition, JSON({"replace": true}), give_text, "", NULL, &error));
    MUST(ferrule_server_remove(server, S(data), S("passing"), NULL, &error));
    ferrule_call_reply_text(call, S("Changed."));
}

// Questions: `data` is the operation's arguments.

HANDLER(elicit) { reply_answer(call, "Elicitation completed: ", perform(call, "elicit", S(data)), NULL); }

HANDLER(ask_name) { reply_answer(call, "Hello, ", perform(call, "elicit", S(ASK_NAME)), "/content/name"); }

HANDLER(sample) { reply_answer(call, "", perform(call, "sample", S(data)), "/content/text"); }

HANDLER(list_roots) { reply_answer(call, "Roots: ", perform(call, "list_roots", S(data)), NULL); }

HANDLER(ask) { reply_answer(call, "Answers: ", perform(call, "ask", S(data)), NULL); }

HANDLER(sample_prompt) {
    ferrule_writer *args = new_object();
    ferrule_writer_object(args, "params");
    ferrule_writer_int(args, "maxTokens", 100);
    ferrule_writer_array(args, "messages");
    ferrule_writer_object(args, NULL);
    ferrule_writer_string(args, "role", S("user"));
    ferrule_writer_object(args, "content");
    ferrule_writer_string(args, "type", S("text"));
    ferrule_writer_string(args, "text", text_argument(call, "prompt"));
    reply_answer(call, "LLM response: ", perform(call, "sample", ferrule_writer_view(args)), "/content/text");
    ferrule_writer_free(args);
}

HANDLER(ask_account) {
    ferrule_str form = JSON({"type": "object", "required": ["username", "email"], "properties": {
        "username": {"type": "string", "description": "User's response"},
        "email": {"type": "string", "description": "User's email address"}}});
    ferrule_text *answer = NULL;
    ferrule_error *error = NULL;
    if (ferrule_call_elicit(call, text_argument(call, "message"), form, &answer, &error))
        ferrule_call_fail_with(call, error);
    reply_answer(call, "User response: ", answer, NULL);
    ferrule_error_free(error);
}

HANDLER(keep_own_state) {
    ferrule_text *info = NULL;
    ferrule_call_command(call, S("info"), FERRULE_NONE, &info, NULL);
    ferrule_str known = ferrule_text_view(info);
    if (ferrule_json_equals(known, "request_state", S("asked")) && part(known, "/input_responses/confirm").len > 0)
        ferrule_call_reply_text(call, S("state-ok"));
    else
        ferrule_call_reply_result(call, JSON({"resultType": "input_required", "requestState": "asked",
            "inputRequests": {"confirm": ELICITATION("Please confirm", "ok", "boolean")}}));
    ferrule_text_free(info);
}

#define QUESTIONS TEXT({"questions": {                                                      \
    "user_name": ELICITATION("What is your name?", "name", "string"),                       \
    "greeting": {"method": "sampling/createMessage",                                        \
                 "params": {"messages": [FROM_USER(WORDS("Generate a greeting"))], "maxTokens": 50}}, \
    "client_roots": {"method": "roots/list", "params": {}}}})

HANDLER(ask_what_is_possible) {
    static const char *const keys[][2] = {
        {"elicitation", "user_name"}, {"sampling", "greeting"}, {"roots", "client_roots"}};
    ferrule_text *info = NULL;
    ferrule_call_command(call, S("info"), FERRULE_NONE, &info, NULL);
    ferrule_writer *args = new_object();
    ferrule_writer_object(args, "questions");
    for (size_t i = 0; i < COUNT(keys); i++)
        if (part(part(ferrule_text_view(info), "client_capabilities"), keys[i][0]).len > 0)
            copy_member(args, keys[i][1], part(S(QUESTIONS), "questions"), keys[i][1]);
    reply_answer(call, "Answers: ", perform(call, "ask", ferrule_writer_view(args)), NULL);
    ferrule_writer_free(args);
    ferrule_text_free(info);
}

HANDLER(ask_in_turn) {
    ferrule_str first =
        JSON({"key": "step1", "message": "Step 1: What is your name?", "schema": FORM("name", "string")});
    ferrule_str second =
        JSON({"key": "step2", "message": "Step 2: What is your favorite color?", "schema": FORM("color", "string")});
    ferrule_text *name = perform(call, "elicit", first);
    if (name) reply_answer(call, "The color is ", perform(call, "elicit", second), "/content/color");
    ferrule_text_free(name);
}

// Tasks

HANDLER(greet) {
    ferrule_str name = S("World");
    ferrule_call_string(call, "name", &name);
    reply_format(call, "Hello, %s!", name.ptr);
}

HANDLER(compute) {
    for (double left = number_argument(call, "seconds"); left > 0 && !ferrule_call_is_cancelled(call); left -= 0.05)
        pause_for(0.05);
    reply_format(call, "Computed %s", text_argument(call, "label").ptr);
}

HANDLER(fail_later) {
    pause_for(1);
    ferrule_call_fail(call, S("The job failed."));
}

HANDLER(break_protocol) { ferrule_call_fail_rpc(call, -32603, S("The job broke."), FERRULE_NONE); }

HANDLER(ask_then_become_task) {
    ferrule_text *answer = perform(call, "elicit", S(ASK_NAME));
    if (answer) ferrule_text_free(perform(call, "start_task", FERRULE_NONE));
    reply_answer(call, "Hello, ", answer, "/content/name");
}

// Resources and prompts

HANDLER(read_template) {
    char text[256];
    ferrule_writer *value = new_object();
    snprintf(text, sizeof text, "Data for ID: %s", text_argument(call, "id").ptr);
    ferrule_writer_string(value, "id", text_argument(call, "id"));
    ferrule_writer_bool(value, "templateTest", true);
    ferrule_writer_string(value, "data", S(text));
    reply_written(call, value);
}

HANDLER(prompt_with_arguments) {
    const char *first = text_argument(call, "arg1").ptr, *second = text_argument(call, "arg2").ptr;
    reply_format(call, "Prompt with arguments: arg1='%s', arg2='%s'", first, second);
}

HANDLER(prompt_with_resource) {
    ferrule_writer *messages = ferrule_writer_new();
    ferrule_writer_array(messages, NULL);
    ferrule_writer_object(messages, NULL);
    ferrule_writer_string(messages, "role", S("user"));
    ferrule_writer_object(messages, "content");
    ferrule_writer_string(messages, "type", S("resource"));
    ferrule_writer_object(messages, "resource");
    ferrule_writer_string(messages, "uri", text_argument(call, "resourceUri"));
    ferrule_writer_string(messages, "mimeType", S("text/plain"));
    ferrule_writer_string(messages, "text", S("Embedded resource content for testing."));
    for (int depth = 3; depth > 0; depth--) ferrule_writer_end(messages);
    ferrule_writer_json(messages, NULL, JSON(FROM_USER(WORDS("Please process the embedded resource above."))));
    reply_written(call, messages);
}

HANDLER(complete) {
    static const char *const words[] = {"paris", "park", "party"};
    ferrule_str typed = text_argument(call, "/argument/value");
    ferrule_writer *values = ferrule_writer_new();
    ferrule_writer_array(values, NULL);
    for (size_t i = 0; i < COUNT(words); i++)
        if (strncmp(words[i], typed.ptr, typed.len) == 0) ferrule_writer_string(values, NULL, S(words[i]));
    reply_written(call, values);
}

#include "catalog.h"

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: conformance-server PORT\n", stderr), 2;
    ferrule_writer *options =
        merged(JSON({"name": "ferrule-conformance", "version": "1.0.0"}), S(getenv("FERRULE_SERVER_OPTIONS")));
    MUST(ferrule_server_new(NULL, ferrule_writer_view(options), NULL, &server, &error));
    ferrule_writer_free(options);
    for (const struct entry *entry = catalog; entry < catalog + COUNT(catalog); entry++)
        MUST(ferrule_server_add(server, S(entry->kind), S(entry->definition), S(entry->options), entry->handler,
                                entry->data, NULL, &error));
    return serve(server, argv[1]);
}
