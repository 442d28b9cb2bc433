// What the C server and client share.
#define _POSIX_C_SOURCE 200809L
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <ferrule.h>

#define S ferrule_cstr

// Where the main thread's calls put their failure, for `must`.
static ferrule_error *failure;

static void must(ferrule_status status) {
    if (status == FERRULE_OK) return;
    fprintf(stderr, "status %d: %s\n", status, ferrule_error_message(failure));
    exit(1);
}

static bool is(const char *text, const char *other) { return text && !strcmp(text, other); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// One turn of an event loop.
static void turn(ferrule_lane *lane, int milliseconds) {
    ptrdiff_t descriptor;
    must(ferrule_lane_descriptor(lane, &descriptor, &failure));
    struct pollfd watched = {(int)descriptor, POLLIN, 0};
    if (poll(&watched, 1, milliseconds) > 0) must(ferrule_lane_dispatch(lane, &failure));
}
