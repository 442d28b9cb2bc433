// A server inside a program's own poll loop, on one thread. A call to `wait` is kept, and answered when its time is up.
#define _POSIX_C_SOURCE 200809L
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include <ferrule.h>

#define S ferrule_cstr

enum { MAX_TIMERS = 32 };

struct kitchen {
    struct {
        ferrule_call *call;
        double due;
    } timers[MAX_TIMERS];
    bool closed, failed;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void set_timer(void *data, const ferrule_call *call) {
    struct kitchen *kitchen = data;
    double seconds = 0;
    ferrule_call_double(call, "seconds", &seconds);
    for (int i = 0; i < MAX_TIMERS; i++) {
        if (kitchen->timers[i].call && !ferrule_call_is_cancelled(kitchen->timers[i].call)) continue;
        ferrule_call_free(kitchen->timers[i].call);
        kitchen->timers[i].call = ferrule_call_clone(call);
        kitchen->timers[i].due = now() + seconds;
        return;
    }
    ferrule_call_fail(call, S("All timers are in use. Try again when one has rung."));
}

// Answers the calls that are due, and gives the milliseconds until the next one, or -1.
static int ring_timers(struct kitchen *kitchen) {
    int soonest = -1;
    for (int i = 0; i < MAX_TIMERS; i++) {
        if (!kitchen->timers[i].call) continue;
        double left = kitchen->timers[i].due - now();
        if (left <= 0) {
            ferrule_call_reply_text(kitchen->timers[i].call, S("Ring!"));
            ferrule_call_free(kitchen->timers[i].call);
            kitchen->timers[i].call = NULL;
        } else if (soonest < 0 || left * 1000 < soonest) {
            soonest = (int)(left * 1000) + 1;
        }
    }
    return soonest;
}

static void input_ended(void *data, ferrule_str result, const ferrule_error *error) {
    struct kitchen *kitchen = data;
    (void)result;
    if (error) fprintf(stderr, "kitchen-timer: %s\n", ferrule_error_message(error));
    kitchen->closed = true;
    kitchen->failed = error != NULL;
}

int main(void) {
    struct kitchen kitchen = {0};
    ferrule_lane *lane = ferrule_lane_new_polled();
    ferrule_server *server = NULL;
    ferrule_error *error = NULL;
    intptr_t descriptor = -1;
    ferrule_str schema = FERRULE_JSON({"type": "object", "required": ["seconds"],
                                       "properties": {"seconds": {"type": "number", "minimum": 0, "maximum": 3600}}});
    bool failed =
        ferrule_server_new(lane, FERRULE_JSON({"name": "kitchen-timer", "version": "1.0.0"}), NULL, &server, &error) ||
        ferrule_server_add_tool(server, S("wait"), S("Ring after some seconds."), schema, set_timer, &kitchen, NULL,
                                &error) ||
        ferrule_lane_descriptor(lane, &descriptor, &error) ||
        ferrule_server_start(server, S("serve_stdio"), FERRULE_NONE, NULL, input_ended, &kitchen, NULL, NULL, &error);

    while (!failed && !kitchen.closed) {
        struct pollfd watched = {(int)descriptor, POLLIN, 0};  // The program's other descriptors would go here too.
        if (poll(&watched, 1, ring_timers(&kitchen)) > 0) failed = ferrule_lane_dispatch(lane, &error);
    }

    if (failed) fprintf(stderr, "kitchen-timer: %s\n", ferrule_error_message(error));
    for (int i = 0; i < MAX_TIMERS; i++) ferrule_call_free(kitchen.timers[i].call);
    ferrule_error_free(error);
    ferrule_server_free(server);
    ferrule_lane_free(lane);
    return failed || kitchen.failed;
}
