// Exceptions, and the small conversions that every wrapper needs.
#ifndef FERRULE_ERROR_HPP
#define FERRULE_ERROR_HPP

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../ferrule.h"

namespace ferrule {

namespace detail {

inline ferrule_str str(std::string_view text) { return ferrule_bytes(text.data(), text.size()); }

inline std::string_view view(ferrule_str text) { return {text.ptr, text.len}; }

template <auto Free> struct Deleter {
    template <class T> void operator()(T *handle) const { Free(handle); }
};

template <class T, auto Free> using Owned = std::unique_ptr<T, Deleter<Free>>;

}  // namespace detail

// A failure in the library, or of a request.
class Error : public std::runtime_error {
public:
    // Takes ownership of `error`.
    explicit Error(ferrule_error *error)
        : std::runtime_error(ferrule_error_message(error)),
          status_(ferrule_error_status(error)),
          error_(error, ferrule_error_free) {}
    Error(ferrule_status status, const std::string &message) : std::runtime_error(message), status_(status) {}

    ferrule_status status() const { return status_; }
    int64_t code() const { return ferrule_error_code(get()); }
    ferrule_delivery delivery() const { return ferrule_error_delivery(get()); }
    std::string_view json() const { return detail::view(ferrule_error_json(get())); }
    const ferrule_error *get() const { return error_.get(); }

private:
    ferrule_status status_;
    std::shared_ptr<ferrule_error> error_;
};

// Throw this from a handler to give the model its message. Other exceptions show only their type and an incident id.
struct ToolError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Throw this from a handler or a callback to answer with a JSON-RPC error.
struct McpError : std::runtime_error {
    McpError(int64_t error_code, const std::string &message) : std::runtime_error(message), code(error_code) {}
    int64_t code;
};

namespace detail {

// Calls a C function whose last parameter is the error, and throws that.
template <class Function, class... Args> void check(Function function, Args... args) {
    ferrule_error *error = nullptr;
    if (function(args..., &error) != FERRULE_OK) throw Error(error);
}

// The same for one that makes an object, which comes just before the error.
template <class T, class Function, class... Args> T *make(Function function, Args... args) {
    T *made = nullptr;
    check(function, args..., &made);
    return made;
}

}  // namespace detail

}  // namespace ferrule

#endif
