// A server whose handlers are C++ functions.
#ifndef FERRULE_SERVER_HPP
#define FERRULE_SERVER_HPP

#include "call.hpp"

namespace ferrule {

// On a pool, handlers run on several threads at once.
class Server : public detail::Object<Server, ferrule_server_command, ferrule_server_perform, ferrule_server_start> {
public:
    // `options` is an object of server options, or just the name.
    explicit Server(const Json &options, const Callbacks &callbacks = {}, const Lane &lane = {}) {
        Json object = options.text().substr(0, 1) == "\"" ? Json::object({{"name", options}}) : options;
        server_.reset(
            detail::make<ferrule_server>(ferrule_server_new, lane.get(), detail::str_of(object), callbacks.get()));
    }

    // Adds a tool whose schema comes from the types of `function`'s parameters, which `names` names in order. A first
    // parameter `Call &` is not named; a function that takes it and returns nothing replies by itself.
    template <class Function>
    void tool(std::string_view name, std::string_view description, std::initializer_list<const char *> names,
              Function function, const Json &options = {}) {
        using Arguments = typename detail::Signature<Function>::Arguments;
        constexpr auto indices = std::make_index_sequence<std::tuple_size_v<Arguments>>();
        if (names.size() != indices.size())
            throw Error(FERRULE_INVALID,
                        "the tool " + std::string(name) + " needs one name for each parameter of its function");
        std::vector<std::string> owned(names.begin(), names.end());
        Json schema = detail::input_schema<Arguments>(owned, indices);
        Json definition = Json::object({{"name", name}, {"description", description}, {"inputSchema", schema}});
        add("tool", definition, detail::typed(std::move(function), std::move(owned), indices), options);
    }

    // Adds anything, as `ferrule_server_add` does. `function` takes a `Call &`, and returns the reply or sends it
    // itself.
    template <class Function>
    void add(std::string_view kind, const Json &definition, Function function, const Json &options = {}) {
        detail::check(ferrule_server_add, get(), detail::str(kind), detail::str_of(definition), detail::str_of(options),
                      detail::handle<Function>, new Function(std::move(function)), detail::destroy<Function>);
    }

    bool remove(std::string_view kind, std::string_view name) {
        bool removed = false;
        detail::check(ferrule_server_remove, get(), detail::str(kind), detail::str(name), &removed);
        return removed;
    }

    void notify_resource_updated(std::string_view uri) const {
        detail::check(ferrule_server_notify_resource_updated, get(), detail::str(uri));
    }

    // Serves HTTP from now on, and gives the URL.
    std::string listen(const Json &options = {}) {
        return Json::adopt(detail::make<ferrule_text>(ferrule_server_listen, get(), detail::str_of(options)))["url"]
            .as<std::string>();
    }

    void run() { detail::check(ferrule_server_run, get()); }
    void stop() { ferrule_server_stop(get()); }
    ferrule_server *get() const { return server_.get(); }

private:
    detail::Owned<ferrule_server, ferrule_server_free> server_;
};

// The absolute path of `path` under `root`. Throws a ToolError if it leads outside.
inline std::string confine(std::string_view root, std::string_view path) {
    try {
        detail::Text resolved(detail::make<ferrule_text>(ferrule_confine, detail::str(root), detail::str(path)));
        return std::string(detail::view(ferrule_text_view(resolved.get())));
    } catch (const Error &error) {
        throw ToolError(error.what());
    }
}

}  // namespace ferrule

#endif
