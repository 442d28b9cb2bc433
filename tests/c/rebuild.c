// A stdio server whose tool takes a value apart with the typed readers, and builds it again with the writer.
#include "../fixtures/c/support.h"

static void rebuild(ferrule_writer *out, ferrule_str json) {
    ferrule_cursor *items = NULL;
    ferrule_text *text = NULL;
    int64_t integer;
    double number;
    bool flag, is_object = json.ptr[0] == '{';
    bool whole = !memchr(json.ptr, '.', json.len) && !memchr(json.ptr, 'e', json.len);
    if (ferrule_cursor_new(json, NULL, &items) == FERRULE_OK) {
        is_object ? ferrule_writer_object(out, NULL) : ferrule_writer_array(out, NULL);
        for (ferrule_str item; ferrule_cursor_next(items, &item); rebuild(out, item))
            if (is_object) ferrule_writer_name(out, ferrule_cursor_name(items));
        ferrule_writer_end(out);
    } else if (ferrule_json_string(json, NULL, &text) == FERRULE_OK) {
        ferrule_writer_string(out, NULL, ferrule_text_view(text));
    } else if (ferrule_json_bool(json, NULL, &flag) == FERRULE_OK) {
        ferrule_writer_bool(out, NULL, flag);
    } else if (same(json, "null")) {
        ferrule_writer_null(out, NULL);
    } else if (whole && ferrule_json_int(json, NULL, &integer) == FERRULE_OK) {
        ferrule_writer_int(out, NULL, integer);
    } else if (!whole && ferrule_json_double(json, NULL, &number) == FERRULE_OK) {
        ferrule_writer_double(out, NULL, number);
    } else {
        // An integer past 64 bits travels as its digits.
        ferrule_writer_json(out, NULL, json);
    }
    ferrule_text_free(text);
    ferrule_cursor_free(items);
}

HANDLER(handle) {
    ferrule_writer *out = ferrule_writer_new();
    rebuild(out, ferrule_call_arguments(call));
    reply_written(call, out);
}

int main(void) {
    ferrule_server *server;
    MUST(ferrule_server_new(NULL, JSON({"name": "rebuild"}), NULL, &server, &error));
    MUST(ferrule_server_add_tool(server, S("rebuild"), S("Gives its arguments."), FERRULE_NONE, handle, NULL, NULL,
                                 &error));
    return serve(server, "stdio");
}
