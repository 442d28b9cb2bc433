// A client of one server, and a host of many.
#ifndef FERRULE_CLIENT_HPP
#define FERRULE_CLIENT_HPP

#include "server.hpp"

namespace ferrule {

// It connects on first use. Destroying it does not wait for a child process; `close` does.
class Client : public detail::Object<Client, ferrule_client_command, ferrule_client_perform, ferrule_client_start> {
public:
    // `options` has `command` or `url`, and any client options.
    explicit Client(const Json &options, const Callbacks &callbacks = {}, const Lane &lane = {})
        : client_(
              detail::make<ferrule_client>(ferrule_client_new, lane.get(), detail::str_of(options), callbacks.get())) {}

    explicit Client(const Server &server, const Json &options = {}, const Callbacks &callbacks = {},
                    const Lane &lane = {})
        : client_(detail::make<ferrule_client>(ferrule_client_new_in_memory, lane.get(), server.get(),
                                               detail::str_of(options), callbacks.get())) {}

    // Gives the `CallToolResult`, also one with `isError`.
    Json call_tool(std::string_view name, const Json &arguments = {}, const Json &options = {},
                   const Callbacks &callbacks = {}) const {
        return Json::adopt(detail::make<ferrule_text>(ferrule_client_call_tool, get(), detail::str(name),
                                                      detail::str_of(arguments), detail::str_of(options),
                                                      callbacks.get()));
    }

    Future call_tool_async(std::string_view name, const Json &arguments = {}, const Json &options = {},
                           const Callbacks &callbacks = {}, Then then = {}) const {
        return detail::start(std::move(then), ferrule_client_start_call_tool, get(), detail::str(name),
                             detail::str_of(arguments), detail::str_of(options), callbacks.get());
    }

    // Every page of "tools", "resources", "templates" or "prompts".
    Json list(std::string_view kind) const { return perform("list", Json::object({{"kind", kind}})); }

    Json request(std::string_view method, const Json &params = {}) const {
        return perform("request", Json::object({{"method", method}, {"params", params}}));
    }

    void close() const { perform("close"); }
    ferrule_client *get() const { return client_.get(); }

private:
    detail::Owned<ferrule_client, ferrule_client_free> client_;
};

// `perform("start")` brings its servers up.
class Host : public detail::Object<Host, ferrule_host_command, ferrule_host_perform, ferrule_host_start> {
public:
    // `options` has `path` or `config`, and any host options.
    explicit Host(const Json &options, const Callbacks &callbacks = {}, const Lane &lane = {})
        : host_(detail::make<ferrule_host>(ferrule_host_new, lane.get(), detail::str_of(options), callbacks.get())) {}

    Json call_tool(std::string_view name, const Json &arguments = {}) const {
        return perform("call_tool", call(name, arguments));
    }
    Future call_tool_async(std::string_view name, const Json &arguments = {}) const {
        return start("call_tool", call(name, arguments));
    }
    Json list(std::string_view kind) const { return perform("list", Json::object({{"kind", kind}})); }
    Json status() const { return command("status"); }
    void close() const { perform("close"); }
    ferrule_host *get() const { return host_.get(); }

private:
    static Json call(std::string_view name, const Json &arguments) {
        return Json::object({{"name", name}, {"arguments", arguments}});
    }

    detail::Owned<ferrule_host, ferrule_host_free> host_;
};

}  // namespace ferrule

#endif
