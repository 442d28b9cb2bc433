// Ferrule's C client or host, on an event loop: KIND WIDTH URL|COMMAND... Seconds in, figures out.
#include "common.h"

#include <unistd.h>

struct caller {
    int64_t a, b;
    double began;
};

static ferrule_client *client;
static ferrule_host *host;
static ferrule_writer *writer;
static double deadline, *latencies;
static size_t calls, room, busy;

static void answered(void *data, ferrule_str result, const ferrule_error *error);

static void call(struct caller *caller) {
    ferrule_writer_reset(writer);
    ferrule_writer_object(writer, NULL);
    if (host) {
        ferrule_writer_string(writer, "name", S("s0__add"));
        ferrule_writer_object(writer, "arguments");
    }
    ferrule_writer_int(writer, "a", ++caller->a);
    ferrule_writer_int(writer, "b", caller->b);
    ferrule_str json = ferrule_writer_view(writer), none = FERRULE_NONE;
    must(host ? ferrule_host_start(host, S("call_tool"), json, NULL, answered, caller, NULL, NULL, &failure)
              : ferrule_client_start_call_tool(client, S("add"), json, none, NULL, answered, caller, NULL, NULL, &failure));
}

static void answered(void *data, ferrule_str result, const ferrule_error *error) {
    struct caller *caller = data;
    int64_t sum = -1;
    ferrule_json_int(result, "/structuredContent/result", &sum);
    if (sum != caller->a + caller->b) {
        fprintf(stderr, "a wrong sum: %s%.*s\n", ferrule_error_message(error), FERRULE_PRINT(result));
        exit(1);
    }
    if (calls == room && !(latencies = realloc(latencies, (room = 2 * room + 1024) * sizeof *latencies))) abort();
    double time = now();
    latencies[calls++] = time - caller->began;
    caller->began = time;
    if (time < deadline)
        call(caller);
    else
        busy--;
}

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv) {
    ferrule_lane *lane = ferrule_lane_new_polled();
    writer = ferrule_writer_new();
    ferrule_writer_object(writer, NULL);
    if (is(argv[1], "host")) {
        must(ferrule_host_new(lane, FERRULE_JSON({"path": "1-floor.json"}), NULL, &host, &failure));
        must(ferrule_host_start(host, S("start"), FERRULE_NONE, NULL, NULL, NULL, NULL, NULL, &failure));
    } else {
        bool url = !strncmp(argv[3], "http:", 5);
        if (!url) ferrule_writer_array(writer, "command");
        for (int i = 3; i < argc; i++) ferrule_writer_string(writer, url ? "url" : NULL, S(argv[i]));
        must(ferrule_client_new(lane, ferrule_writer_view(writer), NULL, &client, &failure));
    }

    size_t width = strtoul(argv[2], NULL, 10);
    struct caller callers[width];
    printf("{\"pid\": %ld}\n", (long)getpid());
    for (double seconds; !fflush(stdout) && scanf("%lf", &seconds) == 1; calls = 0) {
        double began = now();
        deadline = began + seconds;
        for (busy = 0; busy < width; busy++) {
            callers[busy] = (struct caller){0, (int64_t)busy, began};
            call(&callers[busy]);
        }
        while (busy) turn(lane, -1);
        seconds = now() - began;
        qsort(latencies, calls, sizeof *latencies, ascending);
        printf("{\"calls\": %zu, \"seconds\": %g, \"p50\": %g, \"p99\": %g}\n", calls, seconds, latencies[calls / 2],
               latencies[calls * 99 / 100]);
    }
    ferrule_client_free(client);
    ferrule_host_free(host);
    return 0;
}
