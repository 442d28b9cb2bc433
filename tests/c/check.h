// A small test harness. A program lists its cases, runs those named in its arguments, or all, and aborts on a failure.
#ifndef CHECK_H
#define CHECK_H

#include <poll.h>

#include "../fixtures/c/support.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

// Runs `call`, which is to pass `&error`, and checks its status and a part of its message.
#define FAILS(status, words, call)                                                                     \
    do {                                                                                               \
        ferrule_error *error = NULL;                                                                   \
        if ((call) != (status) || ferrule_error_status(error) != (status) ||                           \
            !strstr(ferrule_error_message(error), words)) {                                            \
            fprintf(stderr, "%s:%d: got %.*s\n", __FILE__, __LINE__, FERRULE_PRINT(ferrule_error_json(error))); \
            abort();                                                                                   \
        }                                                                                              \
        ferrule_error_free(error);                                                                     \
    } while (0)

// Waits for another thread to make `condition` true, doing `step` meanwhile.
#define UNTIL(condition, step) \
    for (time_t limit = time(NULL) + 60; !(condition); step) CHECK(time(NULL) < limit && #condition)
#define EVENTUALLY(condition) UNTIL(condition, pause_for(0.001))

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define BUMP(variable) __atomic_add_fetch(&(variable), 1, __ATOMIC_SEQ_CST)

// User data that records what happened to it.
struct probe {
    int runs, destroyed;
    ferrule_status status;
    ferrule_call *kept;
};

static inline void destroy_probe(void *probe) { BUMP(((struct probe *)probe)->destroyed); }

static inline void note_done(void *data, ferrule_str result, const ferrule_error *error) {
    struct probe *probe = data;
    CHECK(LOAD(probe->destroyed) == 0);
    STORE(probe->status, ferrule_error_status(error));
    BUMP(probe->runs);
}

// A handler that leaves its call in the probe, unanswered.
static inline void keep_call(void *data, const ferrule_call *call) {
    struct probe *probe = data;
    CHECK(LOAD(probe->destroyed) == 0);
    BUMP(probe->runs);
    STORE(probe->kept, ferrule_call_clone(call));
}

static inline void say_hello(void *data, const ferrule_call *call) { ferrule_call_reply_text(call, S("hello")); }

static inline void turn(const ferrule_lane *lane) {
    intptr_t descriptor;
    MUST(ferrule_lane_descriptor(lane, &descriptor, &error));
    if (poll(&(struct pollfd){(int)descriptor, POLLIN, 0}, 1, 100) > 0) MUST(ferrule_lane_dispatch(lane, &error));
}

// A server with the one tool `tool`.
static inline ferrule_server *server_with(const ferrule_lane *lane, ferrule_handler handler, struct probe *probe) {
    ferrule_server *server;
    MUST(ferrule_server_new(lane, JSON({"name": "test"}), NULL, &server, &error));
    MUST(ferrule_server_add_tool(server, S("tool"), S("A tool."), FERRULE_NONE, handler, probe,
                                 probe ? destroy_probe : NULL, &error));
    return server;
}

static inline ferrule_client *client_of(const ferrule_lane *lane, const ferrule_server *server) {
    ferrule_client *client;
    MUST(ferrule_client_new_in_memory(lane, server, FERRULE_NONE, NULL, &client, &error));
    return client;
}

// Starts a call of `tool`, which `probe` hears the end of.
static inline ferrule_op *start_tool(const ferrule_client *client, struct probe *probe) {
    ferrule_op *op;
    MUST(ferrule_client_start_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, note_done, probe,
                                        destroy_probe, &op, &error));
    return op;
}

// Checks that the first text of a result has `words` in it, and frees the result.
static inline void check_text(ferrule_text *result, const char *words) {
    ferrule_text *text = NULL;
    ferrule_json_string(ferrule_text_view(result), "/content/0/text", &text);
    if (!strstr(ferrule_text_view(text).ptr, words))
        fprintf(stderr, "no `%s` in %s\n", words, ferrule_text_view(result).ptr), abort();
    ferrule_text_free(text);
    ferrule_text_free(result);
}

static inline void check_tool(const ferrule_client *client, const char *words) {
    ferrule_text *result;
    MUST(ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, &result, &error));
    check_text(result, words);
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}

static inline int run_cases(const struct test_case *cases, size_t count, int argc, char **argv) {
    int ran = 0;
    for (const struct test_case *it = cases; it < cases + count; it++)
        if (argc < 2 || strcmp(argv[1], it->name) == 0) fprintf(stderr, "%s\n", it->name), it->run(), ran++;
    return ran == 0;
}

#endif
