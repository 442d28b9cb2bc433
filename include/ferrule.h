// Ferrule: a Model Context Protocol server, client and host, for C99 and later.
// cbindgen makes this file from ffi/src. Edit that, and run `make c-header`.
//
// Errors     A function that can fail gives a ferrule_status, and writes its outputs only if that is FERRULE_OK. If
//            `error` is not NULL, a failure stores an object there for you to free. A NULL handle is FERRULE_INVALID.
// Text       A ferrule_str that you pass is UTF-8 unless it is called bytes. It is checked, and copied before the
//            function returns. Empty options or arguments mean `{}`, and an unknown option is an error.
// Ownership  You own what comes from a `_new`, a `_clone` or a `T **` output, until you pass it to its `_free`. That
//            takes NULL, and handles can be freed in any order. You do not own a `const T *`. Each ferrule_str that you
//            are given names its owner, and lasts as long as that does.
// Threads    Each type says which threads may use it. Do not free a handle while another thread is in a function that
//            was given it. A function blocks only if it says so. Freeing a server, client, host or lane waits for its
//            callbacks, for two seconds at most.
// Callbacks  They run on their object's lane, never under a lock, and may call any function here. They must return:
//            no exception and no longjmp. The callbacks of a blocking function run on the thread that called it.
// The rest   What has no function of its own is a named command or operation that takes and gives JSON; their names and
//            all options are in docs/embedding.md. `result` may be NULL.
//              _command  returns at once.
//              _perform  blocks until the operation ends.
//              _start    returns at once. If that is with FERRULE_OK, `done` runs exactly once, on the lane, perhaps
//                        before _start returns. `op` gets a handle to cancel it or wait for it. Either may be NULL.
// Process    The library installs no signal handler, and starts no thread until an object is used. A child of fork
//            makes objects of its own; those that its parent had used fail there with FERRULE_CLOSED.

#ifndef FERRULE_H
#define FERRULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Where a question's answer goes. Any thread may use it, and only the first answer counts. The question fails if the
// last handle goes without one.
typedef struct ferrule_answer ferrule_answer;

// A request that is being served. Any thread may use it. Only its first reply counts, and it fails if its last handle
// goes without one.
typedef struct ferrule_call ferrule_call;

// Callbacks to go with JSON options or arguments, each in the place of one member. Whatever is given the set shares
// its callbacks, so it can be used again, or freed at once. Change it from one thread at a time.
typedef struct ferrule_callbacks ferrule_callbacks;

// A client of one MCP server. Any number of threads may use it at once.
typedef struct ferrule_client ferrule_client;

// A walk over the elements of an array or the members of an object. It borrows the JSON text, which must outlive it.
// Use it from one thread at a time.
typedef struct ferrule_cursor ferrule_cursor;

// Why something failed. It never changes, so any thread may read it.
typedef struct ferrule_error ferrule_error;

// The servers of a config file, supervised, as one set of tools. Any number of threads may use it at once.
typedef struct ferrule_host ferrule_host;

// Where the callbacks of servers, clients and hosts run: in your event loop, or on a pool of threads. Several objects
// can share one. An object that is given NULL gets a pool of 64 to itself. Any thread may use a lane.
typedef struct ferrule_lane ferrule_lane;

// An operation that has been started. Any thread may use it.
typedef struct ferrule_op ferrule_op;

// An MCP server. Any thread may use it, and its catalog can change while it runs.
typedef struct ferrule_server ferrule_server;

// Text, JSON or bytes that the caller owns. It never changes, so any thread may read it.
typedef struct ferrule_text ferrule_text;

// Builds one JSON value. Use it from one thread at a time.
//
// Each function adds one value: as the member `name` inside an object, and with `name` NULL anywhere else. The first
// failure sticks, and whatever is then given the writer's view fails with its message, so the statuses of the single
// steps can be ignored.
typedef struct ferrule_writer ferrule_writer;

// How a function ended. Values are only ever added, so treat one that you do not know as a failure.
typedef int32_t ferrule_status;

// What became of a request that failed.
typedef int32_t ferrule_delivery;

// A borrowed view of `len` bytes, which need not end in NUL. `{NULL, 0}` is empty.
typedef struct {
    const char *ptr;
    size_t len;
} ferrule_str;

// Is told something. `input` is JSON, borrowed until the function returns.
typedef void (*ferrule_notice)(void *user_data, ferrule_str input);

// Releases `user_data`. It may be NULL. It runs exactly once, on any thread, after the callback's last run, and also
// if the function that was given it fails.
typedef void (*ferrule_destructor)(void *user_data);

// Is asked something: answers, or keeps `answer` with `ferrule_answer_clone` to do so later. `input` is JSON. Both are
// borrowed until the function returns.
typedef void (*ferrule_question)(void *user_data, ferrule_str input, const ferrule_answer *answer);

// Serves one request: replies, or keeps the call with `ferrule_call_clone` to reply later. `call` is borrowed.
typedef void (*ferrule_handler)(void *user_data, const ferrule_call *call);

// Is told how an operation ended: with `result` (JSON) if `error` is NULL. Both are borrowed until it returns.
typedef void (*ferrule_done)(void *user_data, ferrule_str result, const ferrule_error *error);

#define FERRULE_OK 0

// A bad argument or option.
#define FERRULE_INVALID 1

// The peer answered with a JSON-RPC error; see `ferrule_error_code`.
#define FERRULE_PROTOCOL 2

// A tool's own error.
#define FERRULE_TOOL 3

#define FERRULE_TIMEOUT 4

#define FERRULE_CANCELLED 5

// The peer could not be reached, or went away.
#define FERRULE_CONNECTION 6

// An HTTP failure; `ferrule_error_json` has its status, headers and body.
#define FERRULE_HTTP 7

#define FERRULE_AUTH 8

// A limit was reached. The message names the option that sets it.
#define FERRULE_LIMIT 9

// The object or its lane is closed.
#define FERRULE_CLOSED 10

// A fault in the library. If it broke a server, client or host, that has failed its calls and refuses more: free it.
#define FERRULE_INTERNAL 11

// A reader found no value at the path.
#define FERRULE_NOT_FOUND 12

// A reader found a value of another type, or one that does not fit.
#define FERRULE_WRONG_TYPE 13

// `ferrule_op_wait` ran out of time, and the operation goes on.
#define FERRULE_PENDING 14

// The error is not about a request.
#define FERRULE_DELIVERY_NONE 0

// It never left, so it is safe to send again.
#define FERRULE_DELIVERY_NOT_SENT 1

// The peer turned it down.
#define FERRULE_DELIVERY_REFUSED 2

// It may have run.
#define FERRULE_DELIVERY_UNKNOWN 3

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The status that came with `error`, or FERRULE_OK for NULL.
ferrule_status ferrule_error_status(const ferrule_error *error);

// The cause and the next step, ending in NUL. `error` owns it. Never NULL.
const char *ferrule_error_message(const ferrule_error *error);

// The JSON-RPC error code, or 0 if there is none.
int64_t ferrule_error_code(const ferrule_error *error);

ferrule_delivery ferrule_error_delivery(const ferrule_error *error);

// All of it: `{kind, message, delivery?, code?, data?, http?: {status, headers, body}}`. `error` owns the view.
ferrule_str ferrule_error_json(const ferrule_error *error);

// A copy that the caller owns, to keep an error that a callback was lent.
ferrule_error *ferrule_error_clone(const ferrule_error *error);

void ferrule_error_free(ferrule_error *error);

// The bytes of `text`, which owns them. A NUL follows them.
ferrule_str ferrule_text_view(const ferrule_text *text);

void ferrule_text_free(ferrule_text *text);

// The library's version, such as "0.1.0". The string is static.
const char *ferrule_version(void);

// Runs a command that needs no object: `plain_schema`, `template_variables`, ... `result` is JSON.
ferrule_status ferrule_command(ferrule_str name, ferrule_str args, ferrule_text **result, ferrule_error **error);

// Resolves `path` against the folder `root`, and fails if `..` or a symbolic link leads out of it. `resolved` is the
// absolute path as plain text.
ferrule_status ferrule_confine(ferrule_str root, ferrule_str path, ferrule_text **resolved, ferrule_error **error);

// Checks that `json` is one JSON value. The readers below expect that, and do not look past the value that they want.
// `compact`, if not NULL, gets it on one line.
ferrule_status ferrule_json_check(ferrule_str json, ferrule_text **compact, ferrule_error **error);

// The JSON text of the value at `path`, as a view into `json`.
//
// In every reader `path` is a member's name ("city"), a JSON Pointer ("/items/0/price"), or NULL or "" for the whole.
// Readers fail with FERRULE_NOT_FOUND or FERRULE_WRONG_TYPE and leave the output alone, so it can hold a default.
ferrule_status ferrule_json_get(ferrule_str json, const char *path, ferrule_str *value);

ferrule_status ferrule_json_int(ferrule_str json, const char *path, int64_t *value);

ferrule_status ferrule_json_double(ferrule_str json, const char *path, double *value);

ferrule_status ferrule_json_bool(ferrule_str json, const char *path, bool *value);

// A string with its escapes resolved. It may hold NUL bytes.
ferrule_status ferrule_json_string(ferrule_str json, const char *path, ferrule_text **value);

// The bytes of a Base64 string, such as an image's `data` or a resource's `blob`.
ferrule_status ferrule_json_base64(ferrule_str json, const char *path, ferrule_text **value);

// Whether the value at `path` is a string equal to `text`.
bool ferrule_json_equals(ferrule_str json, const char *path, ferrule_str text);

// Starts a walk over the array or object at `path`.
ferrule_status ferrule_cursor_new(ferrule_str json, const char *path, ferrule_cursor **cursor);

// Gives the next value's JSON text, as a view into the text being walked, or false at the end.
bool ferrule_cursor_next(ferrule_cursor *cursor, ferrule_str *value);

// The name of the member last given; empty in an array. `cursor` owns the view until its next step.
ferrule_str ferrule_cursor_name(const ferrule_cursor *cursor);

void ferrule_cursor_free(ferrule_cursor *cursor);

ferrule_writer *ferrule_writer_new(void);

// Opens an object, which lasts until `ferrule_writer_end`.
ferrule_status ferrule_writer_object(ferrule_writer *writer, const char *name);

// Opens an array, which lasts until `ferrule_writer_end`.
ferrule_status ferrule_writer_array(ferrule_writer *writer, const char *name);

// Closes the innermost object or array.
ferrule_status ferrule_writer_end(ferrule_writer *writer);

// Names the next member, whose own `name` is then NULL. This is for a name that comes as a view.
ferrule_status ferrule_writer_name(ferrule_writer *writer, ferrule_str name);

ferrule_status ferrule_writer_string(ferrule_writer *writer, const char *name, ferrule_str value);

ferrule_status ferrule_writer_int(ferrule_writer *writer, const char *name, int64_t value);

// Fails on NaN and infinity.
ferrule_status ferrule_writer_double(ferrule_writer *writer, const char *name, double value);

ferrule_status ferrule_writer_bool(ferrule_writer *writer, const char *name, bool value);

ferrule_status ferrule_writer_null(ferrule_writer *writer, const char *name);

// Any bytes, as a Base64 string.
ferrule_status ferrule_writer_base64(ferrule_writer *writer, const char *name, ferrule_str bytes);

// A value that is JSON already. It is checked, and must not be this writer's own view.
ferrule_status ferrule_writer_json(ferrule_writer *writer, const char *name, ferrule_str json);

// Closes whatever is open and gives the JSON, or the message of a failure, which is not JSON. `writer` owns the view
// until it is next changed.
ferrule_str ferrule_writer_view(ferrule_writer *writer);

// FERRULE_OK unless a step has failed.
ferrule_status ferrule_writer_status(const ferrule_writer *writer);

// Empties the writer and forgets any failure. It keeps its memory for the next value.
void ferrule_writer_reset(ferrule_writer *writer);

void ferrule_writer_free(ferrule_writer *writer);

ferrule_callbacks *ferrule_callbacks_new(void);

// Adds a callback that has no result, at `path`: "on_log", "on_notification", "on_stderr", "on_event", "on_progress",
// "audit", or a nested one such as "/options/on_progress". Notices and completions run one at a time, in order.
ferrule_status ferrule_callbacks_notice(ferrule_callbacks *callbacks,
                                        const char *path,
                                        ferrule_notice notice,
                                        void *user_data,
                                        ferrule_destructor destructor);

// Adds a callback that answers, at `path`: "on_elicit", "on_sample", "on_roots", "on_approve", "/auth/verify",
// "/auth/token_callback", "/auth/oauth/on_authorize", ... On a pool, several may run at once.
ferrule_status ferrule_callbacks_question(ferrule_callbacks *callbacks,
                                          const char *path,
                                          ferrule_question question,
                                          void *user_data,
                                          ferrule_destructor destructor);

void ferrule_callbacks_free(ferrule_callbacks *callbacks);

// Answers with a JSON value. If `json` is not JSON, the question fails.
ferrule_status ferrule_answer_send(const ferrule_answer *answer, ferrule_str json);

// Fails the question with a JSON-RPC error.
ferrule_status ferrule_answer_fail(const ferrule_answer *answer, int64_t code, ferrule_str message);

// Whether nobody waits for the answer any more: its call was given up, the server withdrew the question, or it has
// been answered. A dialog for it can then be closed.
bool ferrule_answer_is_cancelled(const ferrule_answer *answer);

// Another handle, which the caller owns, to answer after the callback has returned.
ferrule_answer *ferrule_answer_clone(const ferrule_answer *answer);

// Frees a handle from `ferrule_answer_clone`.
void ferrule_answer_free(ferrule_answer *answer);

// A lane for your own event loop: watch `ferrule_lane_descriptor`, and call `ferrule_lane_dispatch`. Callbacks run
// only there, so they should not block. On the thread that made the lane, or last dispatched it, the blocking
// functions of its objects fail with FERRULE_INVALID instead of waiting for ever.
ferrule_lane *ferrule_lane_new_polled(void);

// A lane whose threads start as they are needed. Up to `threads` handlers run at once, not counting those that wait
// for an answer from the client. One more thread runs notices and completions. NULL if `threads` is 0.
ferrule_lane *ferrule_lane_new_pool(size_t threads);

// A descriptor that is readable while a polled lane has work. The lane owns it: do not read or close it.
ferrule_status ferrule_lane_descriptor(const ferrule_lane *lane, ptrdiff_t *descriptor, ferrule_error **error);

// Runs the callbacks that are due on a polled lane, on this thread. It never waits.
ferrule_status ferrule_lane_dispatch(const ferrule_lane *lane, ferrule_error **error);

// Ends the lane for every object on it, and blocks up to `timeout` seconds (for ever if negative) for running
// callbacks. Unfinished operations complete on this thread with FERRULE_CLOSED.
//
// After FERRULE_OK its threads have ended, its destructors have run and none of its callbacks fires again, so the code
// that holds them can be unloaded. After FERRULE_TIMEOUT no new callback starts. The handle still has to be freed.
ferrule_status ferrule_lane_close(const ferrule_lane *lane, double timeout, ferrule_error **error);

// The lane lives on until the objects on it are freed too. Whichever goes last closes it, with a timeout of 1 s.
void ferrule_lane_free(ferrule_lane *lane);

// Asks the operation to stop, and tells the peer. It then ends with FERRULE_CANCELLED, unless it has ended already.
void ferrule_op_cancel(const ferrule_op *op);

// Blocks up to `timeout` seconds (for ever if negative) and gives the operation's outcome, as often as it is asked.
// FERRULE_PENDING, with no error object, means that it goes on. Do not wait from a notice or a completion.
ferrule_status ferrule_op_wait(const ferrule_op *op, double timeout, ferrule_text **result, ferrule_error **error);

// Frees the handle. The operation goes on.
void ferrule_op_free(ferrule_op *op);

// Makes a server. `options` is a JSON object such as `{"name": "notes", "version": "1.0"}`. `lane` and `callbacks` may
// be NULL. No thread starts until it is used.
ferrule_status ferrule_server_new(const ferrule_lane *lane,
                                  ferrule_str options,
                                  const ferrule_callbacks *callbacks,
                                  ferrule_server **server,
                                  ferrule_error **error);

// Adds a tool. `input_schema` is a JSON Schema that the arguments are checked against, or empty if it takes none.
ferrule_status ferrule_server_add_tool(const ferrule_server *server,
                                       ferrule_str name,
                                       ferrule_str description,
                                       ferrule_str input_schema,
                                       ferrule_handler handler,
                                       void *user_data,
                                       ferrule_destructor destructor,
                                       ferrule_error **error);

// Adds anything. `kind` is "tool", "resource", "prompt", "completion", "method", "middleware" or "route". `definition`
// is its MCP object, and `options` has `timeout`, `task`, `scopes`, `confirm` and so on; either may be empty.
ferrule_status ferrule_server_add(const ferrule_server *server,
                                  ferrule_str kind,
                                  ferrule_str definition,
                                  ferrule_str options,
                                  ferrule_handler handler,
                                  void *user_data,
                                  ferrule_destructor destructor,
                                  ferrule_error **error);

// Removes an entry by its name, URI, template or path, and releases its handler. `removed`, if not NULL, says whether
// it was there.
ferrule_status ferrule_server_remove(const ferrule_server *server,
                                     ferrule_str kind,
                                     ferrule_str name,
                                     bool *removed,
                                     ferrule_error **error);

// Tells the clients that watch the resource at `uri` that it has changed.
ferrule_status ferrule_server_notify_resource_updated(const ferrule_server *server,
                                                      ferrule_str uri,
                                                      ferrule_error **error);

// Serves HTTP from now on, and returns at once. `options` has `host` (loopback if left out), `port` (0 for any free
// one), `path` and `tls`. `address` is JSON: `{url, port}`.
ferrule_status ferrule_server_listen(const ferrule_server *server,
                                     ferrule_str options,
                                     ferrule_text **address,
                                     ferrule_error **error);

// Blocks while the server runs. If it is listening, that is until it is stopped. If not, it serves stdio until the
// input ends or it is stopped; from then on, what the process prints to stdout goes to stderr, and its stdin is empty.
ferrule_status ferrule_server_run(const ferrule_server *server, ferrule_error **error);

// Begins a graceful stop and returns at once. `ferrule_server_run` returns when the calls in flight have finished or
// `drain_timeout` has passed, also if it is only called later. Call this from any thread, but not from a signal
// handler.
void ferrule_server_stop(const ferrule_server *server);

// Runs a command: `stats`, `metrics`, `prometheus` or `claim_stdio`. To add, remove and listen, use the functions
// above.
ferrule_status ferrule_server_command(const ferrule_server *server,
                                      ferrule_str name,
                                      ferrule_str args,
                                      ferrule_text **result,
                                      ferrule_error **error);

// Blocks for an operation: `serve_stdio`, `shutdown` (`timeout`) or `stopped`.
ferrule_status ferrule_server_perform(const ferrule_server *server,
                                      ferrule_str name,
                                      ferrule_str args,
                                      const ferrule_callbacks *callbacks,
                                      ferrule_text **result,
                                      ferrule_error **error);

// `ferrule_server_perform`, without blocking.
ferrule_status ferrule_server_start(const ferrule_server *server,
                                    ferrule_str name,
                                    ferrule_str args,
                                    const ferrule_callbacks *callbacks,
                                    ferrule_done done,
                                    void *user_data,
                                    ferrule_destructor destructor,
                                    ferrule_op **op,
                                    ferrule_error **error);

// Stops the server at once, cancelling its calls, and frees it. Its handlers that are running may finish.
void ferrule_server_free(ferrule_server *server);

// The name of the tool, prompt or method. `call` owns the view.
ferrule_str ferrule_call_name(const ferrule_call *call);

// The arguments as a JSON object; a tool's have passed its schema. `call` owns the view.
ferrule_str ferrule_call_arguments(const ferrule_call *call);

// The request's `_meta` as JSON, with any trace context; empty if it has none. `call` owns the view.
ferrule_str ferrule_call_meta(const ferrule_call *call);

// Reads an argument, as `ferrule_json_int` does. A schema's "integer" can be too large for this.
ferrule_status ferrule_call_int(const ferrule_call *call, const char *path, int64_t *value);

ferrule_status ferrule_call_double(const ferrule_call *call, const char *path, double *value);

ferrule_status ferrule_call_bool(const ferrule_call *call, const char *path, bool *value);

// Reads a string argument. This handle owns the view. A NUL follows it, and it may hold others.
ferrule_status ferrule_call_string(const ferrule_call *call, const char *path, ferrule_str *value);

// Whether the call has ended without its handler: cancelled, timed out, or its client gone. Long work should then
// stop.
bool ferrule_call_is_cancelled(const ferrule_call *call);

// Reports progress, if the client asked for it. `total` is negative if it is unknown, and `message` may be empty.
ferrule_status ferrule_call_progress(const ferrule_call *call, double progress, double total, ferrule_str message);

// Sends the client a line of text. `level` is "debug", "info", "warning", "error" or another of the protocol's.
ferrule_status ferrule_call_log(const ferrule_call *call, ferrule_str level, ferrule_str text);

// Asks the user a yes-or-no question, in either era of the protocol, and blocks for the answer. If this fails, hand
// the error to `ferrule_call_fail_with`.
ferrule_status ferrule_call_confirm(const ferrule_call *call,
                                    ferrule_str message,
                                    bool *confirmed,
                                    ferrule_error **error);

// Asks the user to fill in the form that `schema` describes, and blocks for the answer. `result` is JSON:
// `{action: "accept" | "decline" | "cancel", content?}`.
ferrule_status ferrule_call_elicit(const ferrule_call *call,
                                   ferrule_str message,
                                   ferrule_str schema,
                                   ferrule_text **result,
                                   ferrule_error **error);

// Runs a command: `info` (the caller, the headers, ...), `log`, `notify` or `close_stream`.
ferrule_status ferrule_call_command(const ferrule_call *call,
                                    ferrule_str name,
                                    ferrule_str args,
                                    ferrule_text **result,
                                    ferrule_error **error);

// Blocks for an operation: `elicit`, `confirm`, `sample`, `list_roots`, `ask`, `start_task`, `read_resource`, `next`
// (in middleware) or `ended`.
ferrule_status ferrule_call_perform(const ferrule_call *call,
                                    ferrule_str name,
                                    ferrule_str args,
                                    const ferrule_callbacks *callbacks,
                                    ferrule_text **result,
                                    ferrule_error **error);

// `ferrule_call_perform`, without blocking.
ferrule_status ferrule_call_start(const ferrule_call *call,
                                  ferrule_str name,
                                  ferrule_str args,
                                  const ferrule_callbacks *callbacks,
                                  ferrule_done done,
                                  void *user_data,
                                  ferrule_destructor destructor,
                                  ferrule_op **op,
                                  ferrule_error **error);

// Another handle, which the caller owns, to reply after the handler has returned.
ferrule_call *ferrule_call_clone(const ferrule_call *call);

// Frees a handle from `ferrule_call_clone`.
void ferrule_call_free(ferrule_call *call);

// Replies with text: a tool's text block, a text resource, a prompt's user message or a route's body.
//
// Every reply is copied before the function returns, and none blocks. If one is not valid UTF-8 or JSON, the function
// gives FERRULE_INVALID, fails the call and logs why.
ferrule_status ferrule_call_reply_text(const ferrule_call *call, ferrule_str text);

// Replies with a JSON value: a tool's structured content, with its text; a JSON resource; a prompt's messages; a
// completion's values; a method's result.
ferrule_status ferrule_call_reply_json(const ferrule_call *call, ferrule_str json);

// `ferrule_call_reply_json` for a number.
ferrule_status ferrule_call_reply_int(const ferrule_call *call, int64_t value);

ferrule_status ferrule_call_reply_double(const ferrule_call *call, double value);

// Replies with a binary resource.
ferrule_status ferrule_call_reply_bytes(const ferrule_call *call, ferrule_str bytes);

// Replies with no content.
ferrule_status ferrule_call_reply_empty(const ferrule_call *call);

// Replies with a JSON array of content blocks (images, audio, ...), and a structured value unless that is empty.
ferrule_status ferrule_call_reply_content(const ferrule_call *call, ferrule_str content, ferrule_str structured);

// Replies with the whole result object, as the specification spells it. For a route: `{status, headers, body}`.
ferrule_status ferrule_call_reply_result(const ferrule_call *call, ferrule_str result);

// Fails the call with a message for the model to read. From a tool it is a result with `isError`.
ferrule_status ferrule_call_fail(const ferrule_call *call, ferrule_str message);

// Fails the call because of its arguments: `isError` from a tool, and -32602 from anything else.
ferrule_status ferrule_call_fail_arguments(const ferrule_call *call, ferrule_str message);

// Fails the call with a JSON-RPC error. `data` is JSON, or empty.
ferrule_status ferrule_call_fail_rpc(const ferrule_call *call, int64_t code, ferrule_str message, ferrule_str data);

// Fails the call for a reason that the caller should not read. The caller gets `type_name` and an incident id, and
// `message` goes to the log under that id.
ferrule_status ferrule_call_fail_internal(const ferrule_call *call, ferrule_str type_name, ferrule_str message);

// Fails the call with an error from one of its own operations, which the caller still owns.
ferrule_status ferrule_call_fail_with(const ferrule_call *call, const ferrule_error *error);

// Makes a client, which connects on first use. `options` is a JSON object with the target, `{"command": ["prog",
// "arg"]}` or `{"url": "https://..."}`, and any client options beside it. `lane` and `callbacks` may be NULL.
ferrule_status ferrule_client_new(const ferrule_lane *lane,
                                  ferrule_str options,
                                  const ferrule_callbacks *callbacks,
                                  ferrule_client **client,
                                  ferrule_error **error);

// Makes a client of a server in this process. If the server is freed first, calls fail.
ferrule_status ferrule_client_new_in_memory(const ferrule_lane *lane,
                                            const ferrule_server *server,
                                            ferrule_str options,
                                            const ferrule_callbacks *callbacks,
                                            ferrule_client **client,
                                            ferrule_error **error);

// Calls a tool and blocks for its `CallToolResult`. One with `isError` is a result, so the status is FERRULE_OK.
// `arguments` and `options` (`timeout`, `meta`, ...) may be empty. `callbacks` may have "on_progress", or be NULL.
ferrule_status ferrule_client_call_tool(const ferrule_client *client,
                                        ferrule_str name,
                                        ferrule_str arguments,
                                        ferrule_str options,
                                        const ferrule_callbacks *callbacks,
                                        ferrule_text **result,
                                        ferrule_error **error);

// `ferrule_client_call_tool`, without blocking.
ferrule_status ferrule_client_start_call_tool(const ferrule_client *client,
                                              ferrule_str name,
                                              ferrule_str arguments,
                                              ferrule_str options,
                                              const ferrule_callbacks *callbacks,
                                              ferrule_done done,
                                              void *user_data,
                                              ferrule_destructor destructor,
                                              ferrule_op **op,
                                              ferrule_error **error);

// Runs a command: `info` or `abort`.
ferrule_status ferrule_client_command(const ferrule_client *client,
                                      ferrule_str name,
                                      ferrule_str args,
                                      ferrule_text **result,
                                      ferrule_error **error);

// Blocks for an operation: `connect`, `list` (`kind`), `request` (`method`, `params`), `call_tool`, `wait_task`,
// `listen`, `notify`, `set_log_level`, `set_roots` or `close`.
ferrule_status ferrule_client_perform(const ferrule_client *client,
                                      ferrule_str name,
                                      ferrule_str args,
                                      const ferrule_callbacks *callbacks,
                                      ferrule_text **result,
                                      ferrule_error **error);

// `ferrule_client_perform`, without blocking.
ferrule_status ferrule_client_start(const ferrule_client *client,
                                    ferrule_str name,
                                    ferrule_str args,
                                    const ferrule_callbacks *callbacks,
                                    ferrule_done done,
                                    void *user_data,
                                    ferrule_destructor destructor,
                                    ferrule_op **op,
                                    ferrule_error **error);

// Ends the connection without waiting, which fails the calls in flight, and frees the client. To give a child process
// time to exit, perform `close` first.
void ferrule_client_free(ferrule_client *client);

// Makes a host; perform `start` to bring its servers up. `options` is a JSON object with `path` or `config`, and any
// host options. `lane` and `callbacks` ("on_approve", "/client/on_elicit", ...) may be NULL.
ferrule_status ferrule_host_new(const ferrule_lane *lane,
                                ferrule_str options,
                                const ferrule_callbacks *callbacks,
                                ferrule_host **host,
                                ferrule_error **error);

// Calls the tool `<server>__<tool>` and blocks for its `CallToolResult`. For options, perform `call_tool`.
ferrule_status ferrule_host_call_tool(const ferrule_host *host,
                                      ferrule_str name,
                                      ferrule_str arguments,
                                      ferrule_text **result,
                                      ferrule_error **error);

// Runs a command: `status` or `abort`.
ferrule_status ferrule_host_command(const ferrule_host *host,
                                    ferrule_str name,
                                    ferrule_str args,
                                    ferrule_text **result,
                                    ferrule_error **error);

// Blocks for an operation: `start`, `list`, `call_tool`, `request`, `listen`, `tools_for`, `run_tool_calls`,
// `add_server`, `remove_server`, `restart_server` or `close`.
ferrule_status ferrule_host_perform(const ferrule_host *host,
                                    ferrule_str name,
                                    ferrule_str args,
                                    const ferrule_callbacks *callbacks,
                                    ferrule_text **result,
                                    ferrule_error **error);

// `ferrule_host_perform`, without blocking.
ferrule_status ferrule_host_start(const ferrule_host *host,
                                  ferrule_str name,
                                  ferrule_str args,
                                  const ferrule_callbacks *callbacks,
                                  ferrule_done done,
                                  void *user_data,
                                  ferrule_destructor destructor,
                                  ferrule_op **op,
                                  ferrule_error **error);

// Ends every server without waiting, and frees the host. To give them time to exit, perform `close` first.
void ferrule_host_free(ferrule_host *host);

// Offers everything of the server behind `client` as part of this one, and blocks until that is in place. `options`
// may have a `prefix`. The client must stay unfreed for as long as that is wanted.
ferrule_status ferrule_server_mount_client(const ferrule_server *server,
                                           const ferrule_client *client,
                                           ferrule_str options,
                                           ferrule_error **error);

// The same for all the servers of a host.
ferrule_status ferrule_server_mount_host(const ferrule_server *server,
                                         const ferrule_host *host,
                                         ferrule_str options,
                                         ferrule_error **error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FERRULE_H */

#ifndef FERRULE_H_HELPERS
#define FERRULE_H_HELPERS

// A view of `len` bytes.
static inline ferrule_str ferrule_bytes(const void *ptr, size_t len) {
    ferrule_str view;
    view.ptr = (const char *)ptr;
    view.len = len;
    return view;
}

// A view of a string that ends in NUL. NULL is empty.
static inline ferrule_str ferrule_cstr(const char *text) { return ferrule_bytes(text, text ? strlen(text) : 0); }

// An empty view.
#define FERRULE_NONE ferrule_bytes(NULL, 0)

// Constant JSON with no escaping: FERRULE_JSON({"name": "notes"}).
#define FERRULE_JSON(...) ferrule_cstr(#__VA_ARGS__)

// The arguments for "%.*s".
#define FERRULE_PRINT(view) (int)(view).len, (view).ptr

#endif  // FERRULE_H_HELPERS
