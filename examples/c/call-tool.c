// A client: starts a server, calls one tool and prints the text that it gives.
//
//     call-tool search '{"text": "TODO"}' ./files ~/notes
#include <stdio.h>

#include <ferrule.h>

#define S ferrule_cstr

static void show_progress(void *data, ferrule_str report) {
    double progress = 0;
    (void)data;
    ferrule_json_double(report, "progress", &progress);
    fprintf(stderr, "progress: %g\n", progress);
}

// Prints the result's text blocks, and gives whether the tool says that it failed.
static bool print_result(ferrule_str result) {
    bool is_error = false;
    ferrule_cursor *blocks = NULL;
    ferrule_json_bool(result, "isError", &is_error);
    ferrule_cursor_new(result, "content", &blocks);
    for (ferrule_str block; ferrule_cursor_next(blocks, &block);) {
        ferrule_text *text;
        if (ferrule_json_string(block, "text", &text) != FERRULE_OK) continue;
        fprintf(is_error ? stderr : stdout, "%.*s\n", FERRULE_PRINT(ferrule_text_view(text)));
        ferrule_text_free(text);
    }
    ferrule_cursor_free(blocks);
    return is_error;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("usage: call-tool TOOL ARGUMENTS COMMAND...\n", stderr);
        return 2;
    }
    ferrule_writer *options = ferrule_writer_new();
    ferrule_writer_object(options, NULL);
    ferrule_writer_array(options, "command");
    for (int i = 3; i < argc; i++) ferrule_writer_string(options, NULL, S(argv[i]));
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_notice(callbacks, "on_progress", show_progress, NULL, NULL);

    ferrule_client *client = NULL;
    ferrule_text *result = NULL;
    ferrule_error *error = NULL;
    bool failed = ferrule_client_new(NULL, ferrule_writer_view(options), NULL, &client, &error) ||
                  ferrule_client_call_tool(client, S(argv[1]), S(argv[2]), FERRULE_NONE, callbacks, &result, &error);
    if (failed)
        fprintf(stderr, "call-tool: %s\n", ferrule_error_message(error));
    else
        failed = print_result(ferrule_text_view(result));

    ferrule_client_perform(client, S("close"), FERRULE_NONE, NULL, NULL, NULL);
    ferrule_client_free(client);
    ferrule_text_free(result);
    ferrule_error_free(error);
    ferrule_callbacks_free(callbacks);
    ferrule_writer_free(options);
    return failed;
}
