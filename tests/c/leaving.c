// `test-leaving FIRST STRIDE` frees six handles, with a call in flight, in every STRIDE-th of their 720 orders from
// FIRST on, on each kind of lane. It prints how many it tried, and exits with one more call in flight.
#include "check.h"

enum { LANE, SERVER, CLIENT, OP, CALL, CALLBACKS, HANDLES, ORDERS = 720 };

static void ignore(void *data, ferrule_str input) { CHECK(LOAD(((struct probe *)data)->destroyed) == 0); }

static void free_in_order(int order, bool polled, int how_many) {
    static struct probe handler, done, notice;
    handler = done = notice = (struct probe){0};
    ferrule_lane *lane = polled ? ferrule_lane_new_polled() : ferrule_lane_new_pool(2);
    ferrule_server *server = server_with(lane, keep_call, &handler);
    ferrule_callbacks *callbacks = ferrule_callbacks_new();
    ferrule_callbacks_notice(callbacks, "on_notification", ignore, &notice, destroy_probe);
    ferrule_client *client;
    ferrule_str era = order % 3 ? JSON({"protocol": "modern"}) : JSON({"protocol": "legacy"});
    MUST(ferrule_client_new_in_memory(lane, server, era, callbacks, &client, &error));
    ferrule_op *op = start_tool(client, &done);
    UNTIL(LOAD(handler.kept), polled ? turn(lane) : pause_for(0.0002));

    int left[HANDLES] = {LANE, SERVER, CLIENT, OP, CALL, CALLBACKS};
    for (int count = HANDLES; count > HANDLES - how_many; order /= count--) {
        switch (left[order % count]) {
        case LANE: ferrule_lane_free(lane); break;
        case SERVER: ferrule_server_free(server); break;
        case CLIENT: ferrule_client_free(client); break;
        case OP: ferrule_op_cancel(op), ferrule_op_free(op); break;
        case CALL: ferrule_call_reply_text(handler.kept, S("late")), ferrule_call_free(handler.kept); break;
        default: ferrule_callbacks_free(callbacks);
        }
        left[order % count] = left[count - 1];
    }
    if (how_many < HANDLES) exit(0);
    EVENTUALLY(LOAD(handler.destroyed) && LOAD(done.destroyed) && LOAD(notice.destroyed));
    CHECK(handler.runs == 1 && handler.destroyed == 1 && done.runs == 1 && done.destroyed == 1 &&
          notice.destroyed == 1);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int first = atoi(argv[1]), tried = 0;
    for (int order = first; order < ORDERS; order += atoi(argv[2]), tried++) {
        free_in_order(order, false, HANDLES);
        free_in_order(order, true, HANDLES);
    }
    printf("%d\n", tried);
    free_in_order(first, first % 2, first % HANDLES);
}
