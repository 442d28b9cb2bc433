// A code-review server in C++ with a resource, a tool and a prompt, served on stdio.
#include <iostream>
#include <sstream>

#include <ferrule.hpp>

using ferrule::Json;
using namespace ferrule::literals;

namespace {

const char *const guidelines =
    "- Keep lines short.\n"
    "- Leave no whitespace at the end of a line.\n"
    "- Turn each TODO into a ticket before merging.\n";

Json check_style(const std::string &code, std::optional<size_t> max_line_length) {
    std::vector<Json> findings;
    std::istringstream lines(code);
    std::string line;
    for (int number = 1; std::getline(lines, line); number++) {
        auto report = [&](const char *problem) {
            findings.push_back(Json::object({{"line", number}, {"problem", problem}}));
        };
        if (!line.empty() && line.back() == '\r') line.pop_back();
        size_t characters = 0;
        for (char byte : line) characters += (byte & 0xC0) != 0x80;
        if (characters > max_line_length.value_or(100)) report("the line is too long");
        if (!line.empty() && (line.back() == ' ' || line.back() == '\t')) report("trailing whitespace");
        if (line.find("TODO") != std::string::npos) report("an open TODO");
    }
    return Json::object({{"findings", findings}});
}

}  // namespace

int main() try {
    ferrule::Server server(R"({"name": "code-review", "version": "1.0.0"})"_mcp);

    server.tool("check_style", "Find the lines of some code that break the guidelines.", {"code", "max_line_length"},
                check_style);

    server.add("resource", R"({"uri": "review://guidelines", "name": "guidelines", "mimeType": "text/markdown"})"_mcp,
               [](ferrule::Call &) { return guidelines; });

    Json review =
        R"({"name": "review", "description": "Review code.", "arguments": [{"name": "code", "required": true}]})"_mcp;
    server.add("prompt", review, [](ferrule::Call &call) {
        return std::string("Review this code by these guidelines.\n\n") + guidelines + "\n" +
               call.argument<std::string>("code");
    });

    server.run();
} catch (const ferrule::Error &error) {
    std::cerr << "code-review: " << error.what() << '\n';
    return 1;
}
