// What server.c offers, by the names that the suite looks for. The order is that of the other languages' servers,
// since replicas behind one balancer must give the same lists.

#define DESCRIBED "description": "Part of the conformance fixture."
#define TOOL_TAKING(name, ...) \
    "tool", TEXT({"name": name, DESCRIBED, "inputSchema": {"type": "object", "properties": {__VA_ARGS__}}})
#define TOOL(name) TOOL_TAKING(name, )
#define RESOURCE(member, uri, mime) "resource", TEXT({member: uri, "name": uri, DESCRIBED, "mimeType": mime})
#define PROMPT_TAKING(name, ...) "prompt", TEXT({"name": name, DESCRIBED, "arguments": [__VA_ARGS__]})
#define PROMPT(name) PROMPT_TAKING(name, )
#define ARGUMENT(name) {"name": name, DESCRIBED, "required": true}
#define STRING {"type": "string"}
#define FILL_IN(...) \
    TEXT({"message": "Please fill this in.", "schema": {"type": "object", "properties": {__VA_ARGS__}}})
#define UNTITLED {"type": "string", "enum": ["option1", "option2", "option3"]}
#define TITLED \
    [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}, {"const": "value3", "title": "Three"}]
#define CAPITAL TEXT({"key": "capital_question", \
                      "params": {"messages": [FROM_USER(WORDS("What is the capital of France?"))], "maxTokens": 100}})
#define OPTIONAL_TASK TEXT({"task": "optional"})

static const struct entry {
    const char *kind, *definition;
    ferrule_handler handler;
    char *data;
    const char *options;
} catalog[] = {
    {TOOL("test_simple_text"), give_text, "This is a simple text response for testing."},
    {TOOL("test_image_content"), give_content, TEXT([IMAGE])},
    {TOOL("test_audio_content"), give_content, TEXT([{"type": "audio", "mimeType": "audio/wav", "data": SILENCE}])},
    {TOOL("test_embedded_resource"), give_content,
     TEXT([EMBEDDED("test://embedded-resource", "text/plain", "This is an embedded resource content.")])},
    {TOOL("test_multiple_content_types"), give_content,
     TEXT([WORDS("Multiple content types test:"), IMAGE,
           EMBEDDED("test://mixed-content-resource", "application/json", "{\"test\":\"data\",\"value\":123}")])},
    {TOOL("test_error_handling"), give_error, "This tool intentionally returns an error for testing"},
    {"tool", TEXT({"name": "json_schema_2020_12_tool", "description": "Tool with JSON Schema 2020-12 features",
         "inputSchema": {
         "$schema": "https://json-schema.org/draft/2020-12/schema",
         "type": "object",
         "$defs": {"address": {"$anchor": "addressDef", "type": "object",
                               "properties": {"street": STRING, "city": STRING}}},
         "properties": {"name": STRING, "address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING,
                        "contactMethod": {"type": "string", "enum": ["phone", "email"]}},
         "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
         "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
         "then": {"required": ["phone"]},
         "else": {"required": ["email"]},
         "additionalProperties": false}}),
     give_arguments},
    {TOOL_TAKING("test_header_parameter", "region": {"type": "string", "x-mcp-header": "Region"}), give_arguments},

    {TOOL("test_logging_tool"), log_thrice},
    {TOOL("test_tool_with_logging"), log_thrice},
    {TOOL("test_tool_with_progress"), report_progress},
    {TOOL("test_reconnection"), close_stream},
    {TOOL("test_trigger_tool_change"), change_list, "tool"},
    {TOOL("test_trigger_prompt_change"), change_list, "prompt"},

    {TOOL_TAKING("test_sampling", "prompt": STRING), sample_prompt},
    {TOOL_TAKING("test_elicitation", "message": STRING), ask_account},
    {TOOL("test_elicitation_sep1034_defaults"), elicit,
     FILL_IN("name": {"type": "string", "default": "John Doe"},
             "age": {"type": "integer", "default": 30},
             "score": {"type": "number", "default": 95.5},
             "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
             "verified": {"type": "boolean", "default": true})},
    {TOOL("test_elicitation_sep1330_enums"), elicit,
     FILL_IN("untitledSingle": UNTITLED,
             "titledSingle": {"type": "string", "oneOf": TITLED},
             "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
             "untitledMulti": {"type": "array", "items": UNTITLED},
             "titledMulti": {"type": "array", "items": {"anyOf": TITLED}})},
    {TOOL("test_input_required_result_tampered_state"), ask_name},
    {TOOL("test_streaming_elicitation"), ask_name},
    {TOOL("test_input_required_result_elicitation"), ask_name},
    {TOOL("test_missing_capability"), sample, CAPITAL},
    {TOOL("test_input_required_result_sampling"), sample, CAPITAL},
    {TOOL("test_input_required_result_list_roots"), list_roots, TEXT({"key": "client_roots"})},
    {TOOL("test_input_required_result_request_state"), keep_own_state},
    {TOOL("test_input_required_result_multiple_inputs"), ask, QUESTIONS},
    {TOOL("test_input_required_result_capabilities"), ask_what_is_possible},
    {TOOL("test_input_required_result_multi_round"), ask_in_turn},

    {TOOL_TAKING("greet", "name": STRING), greet},
    {TOOL_TAKING("slow_compute", "seconds": {"type": "number"}, "label": STRING), compute, NULL, OPTIONAL_TASK},
    {TOOL("failing_job"), fail_later, NULL, TEXT({"task": "required"})},
    {TOOL("protocol_error_job"), break_protocol, NULL, OPTIONAL_TASK},
    {TOOL_TAKING("confirm_delete", "filename": STRING), elicit,
     TEXT({"message": "Delete the file?", "schema": FORM("confirm", "boolean")}), OPTIONAL_TASK},
    {TOOL("multi_input"), ask,
     TEXT({"questions": {"name": ELICITATION("Name?", "name", "string"),
                         "confirm": ELICITATION("Sure?", "confirm", "boolean")}}),
     OPTIONAL_TASK},
    {TOOL("test_tool_with_task"), ask_then_become_task, NULL, TEXT({"task": "required", "task_start": "manual"})},

    {RESOURCE("uri", "test://watched-resource", "text/plain"), give_text, "This one is watched."},
    {RESOURCE("uri", "test://static-text", "text/plain"), give_text,
     "This is the content of the static text resource."},
    {RESOURCE("uri", "test://static-binary", "image/png"), give_pixel},
    {RESOURCE("uriTemplate", "test://template/{id}/data", "application/json"), read_template},

    {PROMPT("test_simple_prompt"), give_text, "This is a simple prompt for testing."},
    {PROMPT_TAKING("test_prompt_with_arguments", ARGUMENT("arg1"), ARGUMENT("arg2")), prompt_with_arguments},
    {PROMPT_TAKING("test_prompt_with_embedded_resource", ARGUMENT("resourceUri")), prompt_with_resource},
    {PROMPT("test_prompt_with_image"), give_json,
     TEXT([FROM_USER(IMAGE), FROM_USER(WORDS("Please analyze the image above."))])},
    {PROMPT("test_input_required_result_prompt"), elicit,
     TEXT({"key": "user_context", "message": "What context should the prompt use?",
           "schema": FORM("context", "string")})},
    {"completion", NULL, complete},
};
