// A request as its handler sees it, and how a C++ function becomes a handler.
#ifndef FERRULE_CALL_HPP
#define FERRULE_CALL_HPP

#include <cstdlib>
#include <tuple>
#include <typeinfo>

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

#include "object.hpp"

namespace ferrule {

// A request that is being served. Copy it to reply after the handler has returned, from any thread.
class Call : public detail::Object<Call, ferrule_call_command, ferrule_call_perform, ferrule_call_start> {
public:
    // Borrows `call`.
    explicit Call(const ferrule_call *call) : call_(call) {}
    Call(const Call &other) : owned_(ferrule_call_clone(other.call_)), call_(owned_.get()) {}
    Call &operator=(const Call &other) {
        owned_.reset(ferrule_call_clone(other.call_));
        call_ = owned_.get();
        return *this;
    }

    std::string_view name() const { return detail::view(ferrule_call_name(call_)); }
    Json arguments() const { return argument<Json>(""); }
    Json info() const { return command("info"); }
    bool is_cancelled() const { return ferrule_call_is_cancelled(call_); }

    // An argument by name or JSON Pointer. If it does not fit `T`, this throws a ToolError that names it.
    template <class T> T argument(const std::string &path) const {
        ferrule_str found{};
        ferrule_json_get(ferrule_call_arguments(call_), path.c_str(), &found);
        try {
            return detail::read<T>(detail::view(found));
        } catch (const Error &error) {
            throw ToolError(path + ": " + error.what());
        }
    }

    void progress(double progress, double total = -1, std::string_view message = {}) const {
        ferrule_call_progress(call_, progress, total, detail::str(message));
    }
    void log(std::string_view level, const Json &data) const {
        command("log", Json::object({{"level", level}, {"data", data}}));
    }

    // These two block until the user has answered.
    bool confirm(std::string_view message) const {
        return perform("confirm", Json::object({{"message", message}})).as<bool>();
    }
    Json elicit(std::string_view message, const Json &schema) const {
        return perform("elicit", Json::object({{"message", message}, {"schema", schema}}));
    }

    // Text is a text reply, and anything else that converts to Json a structured one.
    template <class T> void reply(const T &value) const {
        if constexpr (detail::is_text<T>)
            ferrule_call_reply_text(call_, detail::str(value));
        else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>)
            ferrule_call_reply_int(call_, value);
        else
            ferrule_call_reply_json(call_, detail::str_of(Json(value)));
    }
    void reply_bytes(std::string_view bytes) const { ferrule_call_reply_bytes(call_, detail::str(bytes)); }
    void reply_content(const Json &blocks, const Json &structured = {}) const {
        ferrule_call_reply_content(call_, detail::str_of(blocks), detail::str_of(structured));
    }
    void reply_result(const Json &result) const { ferrule_call_reply_result(call_, detail::str_of(result)); }
    void fail(std::string_view message) const { ferrule_call_fail(call_, detail::str(message)); }

    const ferrule_call *get() const { return call_; }

private:
    detail::Owned<ferrule_call, ferrule_call_free> owned_;
    const ferrule_call *call_;
};

namespace detail {

inline void fail_unexpected(const ferrule_call *call, const std::exception &error) {
    const char *type = "std::exception";
#if __has_include(<cxxabi.h>) && defined(__GXX_RTTI)
    Owned<char, std::free> readable(abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr));
    if (readable) type = readable.get();
#endif
    ferrule_call_fail_internal(call, ferrule_cstr(type), ferrule_cstr(error.what()));
}

// The C handler for a function of `Call &`. What it returns, if anything, is the reply.
template <class Function> void handle(void *data, const ferrule_call *borrowed) noexcept {
    try {
        Call call(borrowed);
        Function &function = *static_cast<Function *>(data);
        if constexpr (std::is_void_v<decltype(function(call))>)
            function(call);
        else
            call.reply(function(call));
    } catch (const ToolError &error) {
        ferrule_call_fail(borrowed, ferrule_cstr(error.what()));
    } catch (const McpError &error) {
        ferrule_call_fail_rpc(borrowed, error.code, ferrule_cstr(error.what()), FERRULE_NONE);
    } catch (const Error &error) {
        // A failed question, or a request further down, keeps its JSON-RPC code. Other messages may name paths and
        // commands.
        bool passes = error.get() && (error.status() == FERRULE_PROTOCOL || error.status() == FERRULE_TOOL ||
                                      error.status() == FERRULE_CANCELLED);
        passes ? void(ferrule_call_fail_with(borrowed, error.get())) : fail_unexpected(borrowed, error);
    } catch (const std::exception &error) {
        fail_unexpected(borrowed, error);
    } catch (...) {
        ferrule_call_fail_internal(borrowed, ferrule_cstr("exception"), ferrule_cstr("it is not a std::exception"));
    }
}

// Reads a function's parameters off its type. All but a first `Call &` are the tool's arguments.
template <class Function> struct Signature : Signature<decltype(std::function(std::declval<Function>()))> {};

template <class Result, class... Args> struct Signature<std::function<Result(Args...)>> {
    static constexpr bool takes_call = false;
    using Arguments = std::tuple<std::decay_t<Args>...>;
};

template <class Result, class... Args> struct Signature<std::function<Result(Call &, Args...)>> {
    static constexpr bool takes_call = true;
    using Arguments = std::tuple<std::decay_t<Args>...>;
};

template <class Result, class... Args>
struct Signature<std::function<Result(const Call &, Args...)>> : Signature<std::function<Result(Call &, Args...)>> {};

template <class Arguments, size_t... I>
Json input_schema(const std::vector<std::string> &names, std::index_sequence<I...>) {
    Writer properties(ferrule_writer_new());
    std::vector<std::string> required;
    ferrule_writer_object(properties.get(), nullptr);
    [[maybe_unused]] auto add = [&](const std::string &name, const Json &of_type, bool optional) {
        ferrule_writer_json(properties.get(), name.c_str(), str_of(of_type));
        if (!optional) required.push_back(name);
    };
    (add(names[I], schema<std::tuple_element_t<I, Arguments>>(), is_optional<std::tuple_element_t<I, Arguments>>), ...);
    Json described = Json::parse(view(ferrule_writer_view(properties.get())));
    return Json::object({{"type", "object"}, {"properties", described}, {"required", required}});
}

// Turns a function of typed arguments into a function of `Call &`.
template <class Function, size_t... I>
auto typed(Function function, std::vector<std::string> names, std::index_sequence<I...>) {
    return [function = std::move(function), names = std::move(names)](Call &call) mutable {
        using Arguments = typename Signature<Function>::Arguments;
        if constexpr (Signature<Function>::takes_call) {
            return function(call, call.argument<std::tuple_element_t<I, Arguments>>(names[I])...);
        } else if constexpr (std::is_void_v<decltype(std::apply(function, std::declval<Arguments>()))>) {
            function(call.argument<std::tuple_element_t<I, Arguments>>(names[I])...);
            ferrule_call_reply_empty(call.get());
        } else {
            return function(call.argument<std::tuple_element_t<I, Arguments>>(names[I])...);
        }
    };
}

}  // namespace detail

}  // namespace ferrule

#endif
