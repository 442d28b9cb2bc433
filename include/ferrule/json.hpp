// JSON values, kept as text, and their conversion to and from C++ types.
#ifndef FERRULE_JSON_HPP
#define FERRULE_JSON_HPP

#include <charconv>
#include <limits>
#include <map>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "error.hpp"

namespace ferrule {

class Json;

namespace detail {

template <class T>
inline constexpr bool is_text = std::is_convertible_v<const T &, std::string_view> && !std::is_null_pointer_v<T>;
template <class T> inline constexpr bool is_optional = false;
template <class T> inline constexpr bool is_optional<std::optional<T>> = true;
template <class T> inline constexpr bool is_vector = false;
template <class T> inline constexpr bool is_vector<std::vector<T>> = true;
template <class T> inline constexpr bool is_map = false;
template <class T> inline constexpr bool is_map<std::map<std::string, T>> = true;
template <class T>
inline constexpr bool is_value =
    std::is_null_pointer_v<T> || std::is_arithmetic_v<T> || is_text<T> || is_optional<T> || is_vector<T> || is_map<T>;

using Writer = Owned<ferrule_writer, ferrule_writer_free>;
using Text = Owned<ferrule_text, ferrule_text_free>;

template <class T> void write(ferrule_writer *out, const T &value);
template <class T> T read(std::string_view json);

}  // namespace detail

// A JSON value that never changes. Copies and parts share its text. A part that is not there is *absent*, as is
// `Json()`; as options or arguments that means `{}`.
class Json {
public:
    Json() = default;

    // From null, bool, a number, text, or a std::optional, std::vector or std::map of those or of Json.
    template <class T, class = std::enable_if_t<detail::is_value<T>>>
    Json(const T &value) : Json(written([&](ferrule_writer *out) { detail::write(out, value); })) {}

    static Json parse(std::string_view text) {
        return adopt(detail::make<ferrule_text>(ferrule_json_check, detail::str(text)));
    }

    // Members that are absent are left out.
    static Json object(std::initializer_list<std::pair<std::string_view, Json>> members) {
        return written([&](ferrule_writer *out) {
            ferrule_writer_object(out, nullptr);
            for (const auto &[name, value] : members) {
                if (!value.exists()) continue;
                ferrule_writer_name(out, detail::str(name));
                detail::write(out, value);
            }
        });
    }

    static Json array(std::initializer_list<Json> elements) { return std::vector<Json>(elements); }

    // Takes ownership of JSON from the C interface.
    static Json adopt(ferrule_text *text) {
        return Json(std::shared_ptr<void>(text, ferrule_text_free), detail::view(ferrule_text_view(text)));
    }

    std::string_view text() const { return text_; }
    bool exists() const { return !text_.empty(); }

    // A member by name, or any part by JSON Pointer.
    Json operator[](const std::string &path) const {
        ferrule_str part{};
        ferrule_json_get(detail::str(text_), path.c_str(), &part);
        return Json(owner_, detail::view(part));
    }
    Json operator[](size_t index) const { return (*this)["/" + std::to_string(index)]; }

    // Converts to any type that the constructor takes, with std::string for text. Throws if the value does not fit.
    template <class T> T as() const { return detail::read<T>(text_); }

private:
    Json(std::shared_ptr<void> owner, std::string_view text) : owner_(std::move(owner)), text_(text) {}

    template <class Fill> static Json written(Fill fill) {
        std::shared_ptr<ferrule_writer> out(ferrule_writer_new(), ferrule_writer_free);
        fill(out.get());
        std::string_view text = detail::view(ferrule_writer_view(out.get()));
        if (ferrule_writer_status(out.get()) != FERRULE_OK) throw Error(FERRULE_INVALID, std::string(text));
        return Json(std::move(out), text);
    }

    std::shared_ptr<void> owner_;
    std::string_view text_;
};

inline namespace literals {

// R"({"name": "notes"})"_mcp
inline Json operator""_mcp(const char *text, size_t size) { return Json::parse({text, size}); }

}  // namespace literals

namespace detail {

inline ferrule_str str_of(const Json &json) { return str(json.text()); }

template <class T> void write(ferrule_writer *out, const T &value) {
    if constexpr (std::is_same_v<T, Json>) {
        value.exists() ? ferrule_writer_json(out, nullptr, str_of(value)) : ferrule_writer_null(out, nullptr);
    } else if constexpr (std::is_null_pointer_v<T>) {
        ferrule_writer_null(out, nullptr);
    } else if constexpr (std::is_same_v<T, bool>) {
        ferrule_writer_bool(out, nullptr, value);
    } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
        ferrule_writer_int(out, nullptr, value);
    } else if constexpr (std::is_integral_v<T>) {
        ferrule_writer_json(out, nullptr, str(std::to_string(value)));
    } else if constexpr (std::is_floating_point_v<T>) {
        ferrule_writer_double(out, nullptr, static_cast<double>(value));
    } else if constexpr (is_text<T>) {
        ferrule_writer_string(out, nullptr, str(value));
    } else if constexpr (is_optional<T>) {
        value ? write(out, *value) : write(out, nullptr);
    } else if constexpr (is_vector<T>) {
        ferrule_writer_array(out, nullptr);
        for (const auto &element : value) write<typename T::value_type>(out, element);
        ferrule_writer_end(out);
    } else {
        static_assert(is_map<T>, "this type has no JSON form: convert it to ferrule::Json");
        ferrule_writer_object(out, nullptr);
        for (const auto &[name, member] : value) {
            ferrule_writer_name(out, str(name));
            write(out, member);
        }
        ferrule_writer_end(out);
    }
}

inline void expect(bool found, std::string_view json, const char *what) {
    if (found) return;
    if (json.empty()) throw Error(FERRULE_NOT_FOUND, std::string("expected ") + what + ", but there is no value");
    throw Error(FERRULE_WRONG_TYPE, std::string("expected ") + what);
}

// Calls `visit` with the name and the text of each member or element.
template <class Visit> void each(std::string_view json, Visit visit) {
    ferrule_cursor *made = nullptr;
    ferrule_cursor_new(str(json), nullptr, &made);
    Owned<ferrule_cursor, ferrule_cursor_free> cursor(made);
    for (ferrule_str item; ferrule_cursor_next(made, &item);) visit(view(ferrule_cursor_name(made)), view(item));
}

template <class T> T read_integer(std::string_view json) {
    T value{};
    auto [end, problem] = std::from_chars(json.data(), json.data() + json.size(), value);
    if (problem == std::errc() && end == json.data() + json.size()) return value;
    // It may be spelled 2.0 or 2e3.
    int64_t wide = 0;
    bool is_integer = ferrule_json_int(str(json), nullptr, &wide) == FERRULE_OK;
    value = static_cast<T>(wide);
    expect(is_integer && static_cast<int64_t>(value) == wide && (std::is_signed_v<T> || wide >= 0), json,
           "an integer in range");
    return value;
}

template <class T> T read(std::string_view json) {
    if constexpr (std::is_same_v<T, Json>) {
        return json.empty() ? Json() : Json::parse(json);
    } else if constexpr (std::is_same_v<T, bool>) {
        expect(json == "true" || json == "false", json, "true or false");
        return json == "true";
    } else if constexpr (std::is_integral_v<T>) {
        return read_integer<T>(json);
    } else if constexpr (std::is_floating_point_v<T>) {
        double value = 0;
        bool found = ferrule_json_double(str(json), nullptr, &value) == FERRULE_OK;
        expect(found && (value < 0 ? -value : value) <= (std::numeric_limits<T>::max)(), json, "a number in range");
        return static_cast<T>(value);
    } else if constexpr (std::is_same_v<T, std::string>) {
        ferrule_text *made = nullptr;
        expect(ferrule_json_string(str(json), nullptr, &made) == FERRULE_OK, json, "a string");
        return std::string(view(ferrule_text_view(Text(made).get())));
    } else if constexpr (is_optional<T>) {
        return json.empty() || json == "null" ? T() : T(read<typename T::value_type>(json));
    } else if constexpr (is_vector<T>) {
        T all;
        expect(json.substr(0, 1) == "[", json, "an array");
        each(json, [&](auto, auto element) { all.push_back(read<typename T::value_type>(element)); });
        return all;
    } else {
        static_assert(is_map<T>, "this type has no JSON form: use std::string for text, or take a ferrule::Json");
        T all;
        expect(json.substr(0, 1) == "{", json, "an object");
        each(json, [&](auto name, auto member) {
            all.insert_or_assign(std::string(name), read<typename T::mapped_type>(member));
        });
        return all;
    }
}

// The JSON Schema of what `read<T>` takes.
template <class T> Json schema() {
    if constexpr (std::is_same_v<T, Json>) {
        return Json::object({});
    } else if constexpr (std::is_same_v<T, bool>) {
        return Json::object({{"type", "boolean"}});
    } else if constexpr (std::is_integral_v<T>) {
        return Json::object({{"type", "integer"}, {"minimum", std::is_signed_v<T> ? Json() : Json(0)}});
    } else if constexpr (std::is_floating_point_v<T>) {
        return Json::object({{"type", "number"}});
    } else if constexpr (is_text<T>) {
        return Json::object({{"type", "string"}});
    } else if constexpr (is_optional<T>) {
        return Json::object(
            {{"anyOf", Json::array({schema<typename T::value_type>(), Json::object({{"type", "null"}})})}});
    } else if constexpr (is_vector<T>) {
        return Json::object({{"type", "array"}, {"items", schema<typename T::value_type>()}});
    } else {
        return Json::object({{"type", "object"}, {"additionalProperties", schema<typename T::mapped_type>()}});
    }
}

}  // namespace detail

}  // namespace ferrule

#endif
