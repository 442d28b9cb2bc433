// The client that the official conformance suite drives. The scenario's name and context are in the environment.
#include <netdb.h>
#include <strings.h>
#include <sys/socket.h>

#include "../../fixtures/c/support.h"

static const char *scenario;
static ferrule_str context;
static ferrule_client *client;

static bool is(const char *name) { return strcmp(scenario, name) == 0; }

static bool is_auth(void) { return strncmp(scenario, "auth/", 5) == 0; }

// Sends a GET to the suite's authorization server, which is on loopback, and gives the response to read.
static FILE *get(const char *url) {
    char host[32], port[8];
    int path = 0, connected = -1;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses;
    if (sscanf(url, "http://%31[^:/]:%7[0-9]%n", host, port, &path) != 2) return NULL;
    if (getaddrinfo(NULL, port, &hints, &addresses) != 0) return NULL;
    for (struct addrinfo *address = addresses; address && connected < 0; address = address->ai_next) {
        connected = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
        if (connected >= 0 && connect(connected, address->ai_addr, address->ai_addrlen) != 0)
            close(connected), connected = -1;
    }
    freeaddrinfo(addresses);
    if (connected < 0) return NULL;
    dprintf(connected, "GET %s HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\n\r\n", url + path, host, port);
    return fdopen(connected, "r");
}

// Plays the browser, up to the redirect that carries the code. Returning with no answer fails the login.
static void authorize(void *data, ferrule_str input, const ferrule_answer *answer) {
    char line[8192];
    ferrule_text *url = NULL;
    ferrule_json_string(input, "url", &url);
    FILE *response = get(ferrule_text_view(url).ptr);
    while (response && fgets(line, sizeof line, response)) {
        if (strncasecmp(line, "location: ", 10) != 0) continue;
        ferrule_writer *location = ferrule_writer_new();
        ferrule_writer_string(location, NULL, ferrule_bytes(line + 10, strcspn(line + 10, "\r\n")));
        ferrule_answer_send(answer, ferrule_writer_view(location));
        ferrule_writer_free(location);
    }
    if (response) fclose(response);
    ferrule_text_free(url);
}

static void copy_context(ferrule_writer *writer, const char *name) { copy_member(writer, name, context, name); }

static void write_oauth(ferrule_writer *options) {
    ferrule_writer_object(options, "auth");
    ferrule_writer_object(options, "oauth");
    ferrule_writer_string(options, "token_store", S("memory"));
    copy_context(options, "client_id");
    copy_context(options, "client_secret");
    ferrule_str issuer = S("\"any\"");
    ferrule_json_get(context, "issuer", &issuer);
    ferrule_writer_json(options, "issuer", issuer);
    if (is("auth/basic-cimd")) {
        ferrule_writer_string(options, "client_metadata_url", S("https://conformance-test.local/client-metadata.json"));
    } else if (is("auth/client-credentials-basic") || is("auth/client-credentials-jwt")) {
        ferrule_writer_object(options, "client_credentials");
        copy_member(options, "private_key", context, "private_key_pem");
        copy_member(options, "algorithm", context, "signing_algorithm");
    } else if (is("auth/enterprise-managed-authorization")) {
        ferrule_writer_object(options, "enterprise");
        copy_context(options, "idp_token_endpoint");
        copy_context(options, "idp_issuer");
        copy_context(options, "idp_client_id");
        copy_member(options, "id_token", context, "idp_id_token");
    } else if (is("auth/wif-jwt-bearer")) {
        ferrule_writer_object(options, "workload");
        copy_member(options, "assertion", context, "valid_jwt");
    }
}

// Says yes to each flag, and leaves the fields that have defaults to the library.
static void accept_form(void *data, ferrule_str params, const ferrule_answer *answer) {
    ferrule_writer *result = new_object();
    ferrule_cursor *fields = NULL;
    ferrule_writer_string(result, "action", S("accept"));
    ferrule_writer_object(result, "content");
    ferrule_cursor_new(params, "/requestedSchema/properties", &fields);
    for (ferrule_str field; ferrule_cursor_next(fields, &field);) {
        if (!ferrule_json_equals(field, "type", S("boolean")) || part(field, "default").len > 0) continue;
        ferrule_writer_name(result, ferrule_cursor_name(fields));
        ferrule_writer_bool(result, NULL, true);
    }
    ferrule_answer_send(answer, ferrule_writer_view(result));
    ferrule_cursor_free(fields);
    ferrule_writer_free(result);
}

static void give_sample(void *data, ferrule_str params, const ferrule_answer *answer) {
    ferrule_answer_send(answer,
                        JSON({"role": "assistant", "model": "none", "content": {"type": "text", "text": "A sample."}}));
}

static void for_each(ferrule_str json, const char *path, void (*visit)(ferrule_str)) {
    ferrule_cursor *items = NULL;
    ferrule_cursor_new(json, path, &items);
    for (ferrule_str item; ferrule_cursor_next(items, &item);) visit(item);
    ferrule_cursor_free(items);
}

static void for_each_listed(const char *kind, void (*visit)(ferrule_str)) {
    ferrule_text *listed;
    ferrule_writer *args = new_object();
    ferrule_writer_string(args, "kind", S(kind));
    MUST(ferrule_client_perform(client, S("list"), ferrule_writer_view(args), NULL, &listed, &error));
    if (visit) for_each(ferrule_text_view(listed), kind, visit);
    ferrule_writer_free(args);
    ferrule_text_free(listed);
}

static void call_tool(ferrule_str name, ferrule_str arguments) {
    MUST(ferrule_client_call_tool(client, name, arguments, FERRULE_NONE, NULL, NULL, &error));
}

// `call` is `{name, arguments}`.
static void call_as_given(ferrule_str call) {
    MUST(ferrule_client_perform(client, S("call_tool"), call, NULL, NULL, &error));
}

static void call_listed(ferrule_str tool) {
    ferrule_str arguments = JSON({"add_numbers": {"a": 2, "b": 3}, "valid_tool": {"region": "us-west1"}});
    ferrule_text *name = NULL;
    ferrule_json_string(tool, "name", &name);
    call_tool(ferrule_text_view(name), part(arguments, ferrule_text_view(name).ptr));
    ferrule_text_free(name);
}

static void echo_schema(ferrule_str tool) {
    if (!ferrule_json_equals(tool, "name", S("json_schema_2020_12_tool"))) return;
    ferrule_writer *arguments = new_object();
    copy_member(arguments, "schema", tool, "inputSchema");
    call_tool(S("json_schema_echo"), ferrule_writer_view(arguments));
    ferrule_writer_free(arguments);
}

static void request(const char *method, const char *param, ferrule_str from) {
    ferrule_writer *args = new_object();
    ferrule_writer_string(args, "method", S(method));
    ferrule_writer_object(args, "params");
    copy_member(args, param, from, param);
    MUST(ferrule_client_perform(client, S("request"), ferrule_writer_view(args), NULL, NULL, &error));
    ferrule_writer_free(args);
}

static void read_resource(ferrule_str resource) { request("resources/read", "uri", resource); }

static void get_prompt(ferrule_str prompt) { request("prompts/get", "name", prompt); }

static void use_server(void) {
    if (part(context, "toolCalls").len > 0 || is_auth() || is("json-schema-ref-no-deref")) {
        for_each_listed("tools", NULL);
        for_each(context, "toolCalls", call_as_given);
        if (is_auth()) call_tool(S("test-tool"), FERRULE_NONE);
    } else if (!is("initialize")) {
        for_each_listed("tools", is("json-schema-2020-12-preservation") ? echo_schema : call_listed);
    }
    if (is("http-standard-headers")) {
        for_each_listed("resources", read_resource);
        for_each_listed("prompts", get_prompt);
    }
}

int main(int argc, char **argv) {
    scenario = getenv("MCP_CONFORMANCE_SCENARIO");
    context = S(getenv("MCP_CONFORMANCE_CONTEXT"));
    if (argc != 2 || !scenario)
        return fputs("usage: MCP_CONFORMANCE_SCENARIO=name conformance-client URL\n", stderr), 2;
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_question(callbacks, "on_elicit", accept_form, NULL, NULL);
    ferrule_callbacks_question(callbacks, "on_sample", give_sample, NULL, NULL);
    ferrule_writer *options =
        merged(JSON({"name": "ferrule-conformance", "version": "1.0.0", "roots": []}), FERRULE_NONE);
    ferrule_writer_string(options, "url", S(argv[1]));
    if (is_auth()) {
        write_oauth(options);
        ferrule_callbacks_question(callbacks, "/auth/oauth/on_authorize", authorize, NULL, NULL);
    }
    MUST(ferrule_client_new(NULL, ferrule_writer_view(options), callbacks, &client, &error));
    ferrule_writer_free(options);
    ferrule_callbacks_free(callbacks);

    MUST(ferrule_client_perform(client, S("connect"), FERRULE_NONE, NULL, NULL, &error));
    use_server();
    MUST(ferrule_client_perform(client, S("close"), FERRULE_NONE, NULL, NULL, &error));
    ferrule_client_free(client);
    return 0;
}
