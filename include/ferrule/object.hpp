// Lanes, callbacks and futures, and the commands and operations that every object has.
#ifndef FERRULE_OBJECT_HPP
#define FERRULE_OBJECT_HPP

#include <cstdio>
#include <cstring>
#include <functional>
#include <future>

#include "json.hpp"

namespace ferrule {

// Where callbacks run. `Lane()` gives each object a pool of its own.
class Lane {
public:
    Lane() = default;
    static Lane polled() { return Lane(ferrule_lane_new_polled()); }
    static Lane pool(size_t threads) {
        if (threads == 0) throw Error(FERRULE_INVALID, "a pool needs at least one thread");
        return Lane(ferrule_lane_new_pool(threads));
    }

    intptr_t descriptor() const {
        intptr_t descriptor = -1;
        detail::check(ferrule_lane_descriptor, get(), &descriptor);
        return descriptor;
    }
    void dispatch() const { detail::check(ferrule_lane_dispatch, get()); }
    void close(double timeout = -1) const { detail::check(ferrule_lane_close, get(), timeout); }
    ferrule_lane *get() const { return lane_.get(); }

private:
    explicit Lane(ferrule_lane *lane) : lane_(lane) {}
    detail::Owned<ferrule_lane, ferrule_lane_free> lane_;
};

namespace detail {

template <class T> void destroy(void *data) noexcept { delete static_cast<T *>(data); }

// For a callback that has nobody to fail to. The message of one that is `secret` may quote a token.
template <class Body> void reporting(Body body, bool secret = false) noexcept {
    try {
        body();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "ferrule: a callback threw: %s\n", secret ? "(its message is withheld)" : error.what());
    } catch (...) {
        std::fputs("ferrule: a callback threw\n", stderr);
    }
}

}  // namespace detail

// Functions that stand in for members of JSON options; see `ferrule_callbacks_notice` for the paths.
class Callbacks {
public:
    // `function` takes a Json.
    template <class Function> Callbacks &notice(const char *path, Function function) {
        auto run = [](void *data, ferrule_str input) noexcept {
            detail::reporting([&] { (*static_cast<Function *>(data))(Json::parse(detail::view(input))); });
        };
        ferrule_callbacks *set = own();
        ferrule_callbacks_notice(set, path, run, new Function(std::move(function)), detail::destroy<Function>);
        return *this;
    }

    // `function` takes a Json, and gives anything that converts to one.
    template <class Function> Callbacks &question(const char *path, Function function) {
        struct Question {
            Function function;
            bool secret;
        };
        auto run = [](void *data, ferrule_str input, const ferrule_answer *answer) noexcept {
            Question &question = *static_cast<Question *>(data);
            auto ask = [&] {
                try {
                    Json result = question.function(Json::parse(detail::view(input)));
                    ferrule_answer_send(answer, detail::str_of(result));
                } catch (const McpError &error) {
                    ferrule_answer_fail(answer, error.code, ferrule_cstr(error.what()));
                }
            };
            detail::reporting(ask, question.secret);
        };
        ferrule_callbacks *set = own();
        bool secret = path && std::strstr(path, "auth/");
        ferrule_callbacks_question(set, path, run, new Question{std::move(function), secret}, detail::destroy<Question>);
        return *this;
    }

    const ferrule_callbacks *get() const { return set_.get(); }

private:
    ferrule_callbacks *own() {
        if (!set_) set_.reset(ferrule_callbacks_new());
        return set_.get();
    }

    detail::Owned<ferrule_callbacks, ferrule_callbacks_free> set_;
};

// The outcome of an operation. It is a std::future, and can also be cancelled. Dropping it cancels nothing.
class Future : public std::future<Json> {
public:
    Future() = default;
    Future(std::future<Json> base, ferrule_op *op) : std::future<Json>(std::move(base)), op_(op) {}

    void cancel() const { ferrule_op_cancel(op_.get()); }

    // As the base class's, but it throws where it would block the thread that has to dispatch a polled lane.
    Json get() {
        if (wait_for(std::chrono::seconds(0)) != std::future_status::ready)
            detail::check(ferrule_op_wait, op_.get(), -1.0, nullptr);
        return std::future<Json>::get();
    }

private:
    detail::Owned<ferrule_op, ferrule_op_free> op_;
};

// Runs on the lane when an operation has ended, with a future that is ready.
using Then = std::function<void(std::future<Json>)>;

namespace detail {

// Calls one of C's `_start` functions, whose last five parameters are always the same.
template <class Function, class... Args> Future start(Then then, Function function, Args... args) {
    struct Promise {
        std::promise<Json> promise;
        Then then;

        void settle(ferrule_str result, const ferrule_error *error) {
            auto fill = [&](std::promise<Json> &target) {
                if (error) return target.set_exception(std::make_exception_ptr(Error(ferrule_error_clone(error))));
                target.set_value(Json::parse(view(result)));
            };
            fill(promise);
            if (!then) return;
            std::promise<Json> second;
            fill(second);
            then(second.get_future());
        }
    };
    auto state = std::make_unique<Promise>(Promise{{}, std::move(then)});
    std::future<Json> future = state->promise.get_future();
    ferrule_done done = [](void *data, ferrule_str result, const ferrule_error *error) noexcept {
        reporting([&] { static_cast<Promise *>(data)->settle(result, error); });
    };
    return Future(std::move(future), make<ferrule_op>(function, args..., done, state.release(), destroy<Promise>));
}

// The named commands and operations of docs/embedding.md. `Self::get()` gives the C handle.
template <class Self, auto Command, auto Perform, auto Start> class Object {
public:
    Json command(std::string_view name, const Json &args = {}) const {
        return Json::adopt(make<ferrule_text>(Command, handle(), str(name), str_of(args)));
    }

    Json perform(std::string_view name, const Json &args = {}, const Callbacks &callbacks = {}) const {
        return Json::adopt(make<ferrule_text>(Perform, handle(), str(name), str_of(args), callbacks.get()));
    }

    Future start(std::string_view name, const Json &args = {}, const Callbacks &callbacks = {}, Then then = {}) const {
        return detail::start(std::move(then), Start, handle(), str(name), str_of(args), callbacks.get());
    }

private:
    auto handle() const { return static_cast<const Self *>(this)->get(); }
};

}  // namespace detail

}  // namespace ferrule

#endif
