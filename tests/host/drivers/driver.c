// As driver.py, in C.
#include <inttypes.h>

#include "../../fixtures/c/support.h"

static void print(void *id, ferrule_str result, const ferrule_error *error) {
    ferrule_str json = error ? ferrule_error_json(error) : result;
    printf("{\"id\":%" PRIdPTR ",\"%s\":%.*s}\n", (intptr_t)id, error ? "error" : "result", FERRULE_PRINT(json));
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: driver CONFIG\n", stderr), 2;
    ferrule_host *host;
    ferrule_writer *json = ferrule_writer_new();
    ferrule_writer_object(json, NULL);
    ferrule_writer_string(json, "path", S(argv[1]));
    ferrule_writer_end(json);
    MUST(ferrule_host_new(NULL, ferrule_writer_view(json), NULL, &host, &error));
    MUST(ferrule_host_perform(host, S("start"), FERRULE_NONE, NULL, NULL, &error));

    intptr_t id;
    char tool[65], arguments[4096];
    while (scanf("%" SCNdPTR " %64s %4095[^\n]", &id, tool, arguments) == 3) {
        if (same(S(tool), "status")) {
            ferrule_text *status;
            MUST(ferrule_host_command(host, S("status"), FERRULE_NONE, &status, &error));
            print((void *)id, ferrule_text_view(status), NULL);
            ferrule_text_free(status);
            continue;
        }
        ferrule_writer_reset(json);
        ferrule_writer_object(json, NULL);
        ferrule_writer_string(json, "name", S(tool));
        ferrule_writer_json(json, "arguments", S(arguments));
        ferrule_writer_end(json);
        MUST(ferrule_host_start(host, S("call_tool"), ferrule_writer_view(json), NULL, print, (void *)id, NULL, NULL, &error));
    }
    MUST(ferrule_host_perform(host, S("close"), FERRULE_NONE, NULL, NULL, &error));
    ferrule_host_free(host);
    ferrule_writer_free(json);
    return 0;
}
