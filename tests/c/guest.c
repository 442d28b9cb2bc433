// The library as a guest in its host's process: lanes, threads, signals and forks.
#include <dirent.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

static int entries_in(const char *folder) {
    int count = 0;
    DIR *listing = opendir(folder);
    CHECK(listing);
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

static void setting_up_starts_no_thread_and_opens_no_descriptor(void) {
    int threads = entries_in("/proc/self/task"), descriptors = entries_in("/proc/self/fd");
    ferrule_server *server = server_with(NULL, say_hello, NULL);
    ferrule_client *client;
    MUST(ferrule_client_new(NULL, JSON({"command": ["true"]}), NULL, &client, &error));
    CHECK(entries_in("/proc/self/task") <= threads && entries_in("/proc/self/fd") <= descriptors);
    ferrule_client_free(client), ferrule_server_free(server);
}

static pthread_t main_thread;

HANDLER(hello_on_main_thread) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    say_hello(NULL, call);
}

static void a_polled_lane_runs_callbacks_in_dispatch_and_refuses_to_be_blocked(void) {
    struct probe done = {0};
    ferrule_lane *lane = ferrule_lane_new_polled();
    ferrule_server *server = server_with(lane, hello_on_main_thread, NULL);
    ferrule_client *client = client_of(lane, server);
    FAILS(FERRULE_INVALID, "_start",
          ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, &error));
    FAILS(FERRULE_INVALID, "_start", ferrule_server_run(server, &error));
    ferrule_op *op = start_tool(client, &done);
    FAILS(FERRULE_INVALID, "_start", ferrule_op_wait(op, -1, NULL, &error));
    CHECK(done.runs == 0);
    UNTIL(done.runs, turn(lane));
    ferrule_text *result;
    MUST(ferrule_op_wait(op, -1, &result, &error));
    check_text(result, "hello");
    ferrule_op_free(op), ferrule_client_free(client), ferrule_server_free(server), ferrule_lane_free(lane);
}

static int released;

HANDLER(stay_until_released) {
    BUMP(((struct probe *)data)->runs);
    EVENTUALLY(LOAD(released));
}

static void closing_a_lane_waits_for_its_callbacks_and_then_none_fires(void) {
    struct probe handler = {0}, done = {0}, late = {0};
    ferrule_lane *lane = ferrule_lane_new_pool(4);
    ferrule_server *server = server_with(lane, stay_until_released, &handler);
    ferrule_client *client = client_of(lane, server), *outsider = client_of(NULL, server);
    ferrule_op_free(start_tool(client, &done));
    EVENTUALLY(LOAD(handler.runs));
    FAILS(FERRULE_TIMEOUT, "still running", ferrule_lane_close(lane, 0.05, &error));
    CHECK(LOAD(handler.destroyed) == 0 && done.runs == 1 && done.status == FERRULE_CLOSED);
    STORE(released, 1);
    MUST(ferrule_lane_close(lane, -1, &error));
    CHECK(handler.destroyed == 1 && done.destroyed == 1);

    ferrule_str none = FERRULE_NONE;
    FAILS(FERRULE_CLOSED, "",
          ferrule_client_start_call_tool(client, S("tool"), none, none, NULL, note_done, &late, destroy_probe, NULL,
                                         &error));
    CHECK(ferrule_client_call_tool(outsider, S("tool"), none, none, NULL, NULL, NULL) != FERRULE_TIMEOUT);
    CHECK(late.runs == 0 && late.destroyed == 1 && handler.runs == 1);
    ferrule_client_free(client), ferrule_client_free(outsider), ferrule_server_free(server), ferrule_lane_free(lane);
}

static void free_client(void *data, ferrule_str result, const ferrule_error *error) {
    EVENTUALLY(LOAD(released) == 2);
    ferrule_client_free(*(ferrule_client **)data);
    STORE(*(ferrule_client **)data, NULL);
}

static void a_client_can_be_freed_from_its_own_completion(void) {
    ferrule_server *server = server_with(NULL, say_hello, NULL);
    ferrule_client *client = client_of(NULL, server);
    MUST(ferrule_client_start_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, free_client, &client, NULL,
                                        NULL, &error));
    STORE(released, 2);
    EVENTUALLY(!LOAD(client));
    ferrule_server_free(server);
}

// The child closes its stdin and stays, so that the client writes to a broken pipe.
static void call_a_child_that_breaks(void) {
    static char big[1 << 18];
    ferrule_client *client;
    ferrule_writer *arguments = new_object();
    ferrule_writer_string(arguments, "text", ferrule_bytes(memset(big, 'x', sizeof big), sizeof big));
    ferrule_str options =
        JSON({"command": ["sh", "-c", "exec <&-; sleep 0.2; echo gave up >&2; exit 3"], "protocol": "modern"});
    MUST(ferrule_client_new(NULL, options, NULL, &client, &error));
    FAILS(
        FERRULE_CONNECTION, "",
        ferrule_client_call_tool(client, S("tool"), ferrule_writer_view(arguments), FERRULE_NONE, NULL, NULL, &error));
    MUST(ferrule_client_perform(client, S("close"), FERRULE_NONE, NULL, NULL, &error));
    ferrule_writer_free(arguments), ferrule_client_free(client);
}

static void a_broken_pipe_is_an_error_and_no_signal_handler_is_installed(void) {
    static const int signals[] = {SIGPIPE, SIGCHLD, SIGINT, SIGTERM, SIGSEGV, SIGBUS};
    sigset_t blocked;
    for (size_t i = 0; i < COUNT(signals); i++) signal(signals[i], SIG_DFL);
    call_a_child_that_breaks();
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (size_t i = 0; i < COUNT(signals); i++)
        CHECK(signal(signals[i], SIG_DFL) == SIG_DFL && !sigismember(&blocked, signals[i]));
}

static void the_host_may_reap_all_children_and_its_own_are_left_to_it(void) {
    signal(SIGCHLD, SIG_IGN);
    call_a_child_that_breaks();
    signal(SIGCHLD, SIG_DFL);
    int status;
    pid_t own = fork();
    if (own == 0) execlp("sh", "sh", "-c", "exit 7", (char *)NULL), _exit(1);
    call_a_child_that_breaks();
    CHECK(waitpid(own, &status, 0) == own && WEXITSTATUS(status) == 7);
}

static void a_forked_child_is_refused_old_handles_and_can_make_new_ones(void) {
    int status;
    ferrule_server *server = server_with(NULL, say_hello, NULL), *unused = server_with(NULL, say_hello, NULL);
    ferrule_client *client = client_of(NULL, server);
    check_tool(client, "hello");
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        FAILS(FERRULE_CLOSED, "fork",
              ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, &error));
        ferrule_client_free(client), ferrule_server_free(server);
        check_tool(client_of(NULL, unused), "hello");
        // Its memory is not checked: what the parent's threads held is lost to it by design.
        execlp("true", "true", (char *)NULL), _exit(1);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    check_tool(client, "hello");
    ferrule_client_free(client), ferrule_server_free(server), ferrule_server_free(unused);
}

static void running_out_of_descriptors_fails_a_call_and_not_those_after_it(void) {
    struct rlimit usual, low;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    low = usual, low.rlim_cur = 64;
    CHECK(setrlimit(RLIMIT_NOFILE, &low) == 0);
    // Each round gets one step further into the library's start.
    for (int spare = 0; spare < 12; spare++) {
        int taken[64], count = 0;
        ferrule_server *server = server_with(NULL, say_hello, NULL);
        ferrule_client *client = client_of(NULL, server);
        while (count < 64 && (taken[count] = dup(STDERR_FILENO)) >= 0) count++;
        for (int i = 0; i < spare; i++) close(taken[--count]);
        CHECK(ferrule_client_call_tool(client, S("tool"), FERRULE_NONE, FERRULE_NONE, NULL, NULL, NULL) !=
              FERRULE_TIMEOUT);
        while (count > 0) close(taken[--count]);
        ferrule_client_free(client), ferrule_server_free(server);
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    ferrule_server *server = server_with(NULL, say_hello, NULL);
    ferrule_client *client = client_of(NULL, server);
    check_tool(client, "hello");
    ferrule_client_free(client), ferrule_server_free(server);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(setting_up_starts_no_thread_and_opens_no_descriptor),
        CASE(a_polled_lane_runs_callbacks_in_dispatch_and_refuses_to_be_blocked),
        CASE(closing_a_lane_waits_for_its_callbacks_and_then_none_fires),
        CASE(a_client_can_be_freed_from_its_own_completion),
        CASE(a_broken_pipe_is_an_error_and_no_signal_handler_is_installed),
        CASE(the_host_may_reap_all_children_and_its_own_are_left_to_it),
        CASE(a_forked_child_is_refused_old_handles_and_can_make_new_ones),
        CASE(running_out_of_descriptors_fails_a_call_and_not_those_after_it),
    };
    main_thread = pthread_self();
    return run_cases(cases, COUNT(cases), argc, argv);
}
