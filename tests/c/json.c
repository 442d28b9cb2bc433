// The typed readers and the writer.
#include <math.h>

#include "check.h"

static void readers_take_a_name_a_pointer_or_the_whole(void) {
    ferrule_str json = JSON({"a": 1, "items": [{"price": 2.5}, true], "a/b": "x"});
    int64_t integer = 0;
    double number = 0;
    bool flag = false;
    CHECK(ferrule_json_int(json, "a", &integer) == FERRULE_OK && integer == 1);
    CHECK(ferrule_json_double(json, "/items/0/price", &number) == FERRULE_OK && number == 2.5);
    CHECK(ferrule_json_bool(json, "/items/1", &flag) == FERRULE_OK && flag);
    CHECK(ferrule_json_int(S(" 7\n"), NULL, &integer) == FERRULE_OK && integer == 7);
    CHECK(ferrule_json_equals(json, "a/b", S("x")) && ferrule_json_equals(json, "/a~1b", S("x")));
    CHECK(!ferrule_json_equals(json, "a", S("1")));
}

static void a_reader_that_fails_leaves_its_output_alone(void) {
    ferrule_str json = JSON({"text": "1", "half": 0.5, "huge": 9223372036854775808, "vast": 1e999});
    int64_t integer = 42;
    double number = 42;
    CHECK(ferrule_json_int(json, "missing", &integer) == FERRULE_NOT_FOUND);
    CHECK(ferrule_json_int(json, "text", &integer) == FERRULE_WRONG_TYPE);
    CHECK(ferrule_json_int(json, "half", &integer) == FERRULE_WRONG_TYPE);
    CHECK(ferrule_json_int(json, "huge", &integer) == FERRULE_WRONG_TYPE);
    CHECK(ferrule_json_double(json, "vast", &number) == FERRULE_WRONG_TYPE);
    CHECK(ferrule_json_int(S("{\"a\": \xff}"), "a", &integer) == FERRULE_INVALID);
    CHECK(ferrule_json_int(ferrule_bytes(NULL, 3), "a", &integer) == FERRULE_INVALID);
    CHECK(integer == 42 && number == 42);
}

static void integers_are_exact_however_they_are_spelled(void) {
    int64_t integer;
    CHECK(ferrule_json_int(S("9007199254740993"), NULL, &integer) == FERRULE_OK && integer == 9007199254740993);
    CHECK(ferrule_json_int(S("2.0"), NULL, &integer) == FERRULE_OK && integer == 2);
    CHECK(ferrule_json_int(S("-3e2"), NULL, &integer) == FERRULE_OK && integer == -300);
    CHECK(ferrule_json_int(S("9007199254740993.0"), NULL, &integer) == FERRULE_WRONG_TYPE);
}

static void strings_keep_nul_and_replace_a_lone_surrogate(void) {
    ferrule_text *text;
    CHECK(ferrule_json_string(S("\"a\\u0000b\\ud83d\""), NULL, &text) == FERRULE_OK);
    CHECK(ferrule_text_view(text).len == 6 && memcmp(ferrule_text_view(text).ptr, "a\0b\xef\xbf\xbd", 7) == 0);
    ferrule_text_free(text);
}

static void json_cut_at_any_byte_is_read_within_its_bounds(void) {
    const char whole[] = "{\"a\\n\":[1,{\"b\":\"\\u00e9\\\\\"},\"\xc3\xa9\"],\"c\":-1.5e3}";
    for (size_t length = 0; length < sizeof whole - 1; length++) {
        char *cut = memcpy(malloc(length + 1), whole, length);
        ferrule_str json = ferrule_bytes(cut, length);
        ferrule_text *text = NULL;
        CHECK(ferrule_json_check(json, NULL, NULL) == FERRULE_INVALID);
        CHECK(ferrule_json_string(json, "/a\n/1/b", &text) != FERRULE_INTERNAL);
        ferrule_text_free(text), text = NULL;
        CHECK(ferrule_json_string(ferrule_bytes(cut + 1, length ? length - 1 : 0), NULL, &text) != FERRULE_INTERNAL);
        ferrule_text_free(text);
        free(cut);
    }
}

static void the_writer_escapes_text_and_closes_what_is_open(void) {
    ferrule_writer *writer = new_object();
    ferrule_writer_string(writer, "say \"", S("\"}\n\xe2\x80\xa8"));
    ferrule_writer_base64(writer, "bytes", ferrule_bytes("\0\xff", 2));
    ferrule_writer_array(writer, "list");
    ferrule_writer_null(writer, NULL);
    ferrule_writer_int(writer, NULL, INT64_MIN);
    const char *expected = "{\"say \\\"\":\"\\\"}\\n\\u2028\",\"bytes\":\"AP8=\",\"list\":[null,-9223372036854775808]}";
    CHECK(same(ferrule_writer_view(writer), expected));
    ferrule_text *bytes;
    CHECK(ferrule_json_base64(ferrule_writer_view(writer), "bytes", &bytes) == FERRULE_OK);
    CHECK(ferrule_text_view(bytes).len == 2 && memcmp(ferrule_text_view(bytes).ptr, "\0\xff", 2) == 0);
    ferrule_text_free(bytes);
    ferrule_writer_free(writer);
}

static void a_failed_step_spoils_the_view_and_names_its_path(void) {
    ferrule_writer *writer = new_object();
    ferrule_writer_array(writer, "means");
    ferrule_writer_double(writer, NULL, 1);
    CHECK(ferrule_writer_double(writer, NULL, NAN) == FERRULE_INVALID);
    CHECK(ferrule_writer_int(writer, NULL, 1) == FERRULE_INVALID && ferrule_writer_status(writer) == FERRULE_INVALID);
    FAILS(FERRULE_INVALID, "\"/means/1\"", ferrule_json_check(ferrule_writer_view(writer), NULL, &error));

    ferrule_writer_reset(writer);
    CHECK(ferrule_writer_int(writer, NULL, 1) == FERRULE_OK && same(ferrule_writer_view(writer), "1"));
    CHECK(ferrule_writer_int(writer, NULL, 2) == FERRULE_INVALID);
    ferrule_writer_reset(writer);
    ferrule_writer_object(writer, NULL);
    CHECK(ferrule_writer_json(writer, "a", S("1,\"admin\":true")) == FERRULE_INVALID);
    ferrule_writer_reset(writer);
    ferrule_writer_object(writer, NULL);
    CHECK(ferrule_writer_int(writer, NULL, 1) == FERRULE_INVALID);
    ferrule_writer_free(writer);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(readers_take_a_name_a_pointer_or_the_whole),       CASE(a_reader_that_fails_leaves_its_output_alone),
        CASE(integers_are_exact_however_they_are_spelled),      CASE(strings_keep_nul_and_replace_a_lone_surrogate),
        CASE(json_cut_at_any_byte_is_read_within_its_bounds),   CASE(the_writer_escapes_text_and_closes_what_is_open),
        CASE(a_failed_step_spoils_the_view_and_names_its_path),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
