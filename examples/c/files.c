// A read-only file server, confined to one folder: `files FOLDER`. It serves stdio with the blocking `run`.
#define _POSIX_C_SOURCE 200809L
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <ferrule.h>

#define S ferrule_cstr

enum { MAX_FILE_SIZE = 4 << 20, MAX_MATCHES = 100, MAX_LINE_SHOWN = 400, MAX_PATH = 4096 };

// The absolute path that the `path` argument names, or NULL after failing the call because it leaves the folder.
static ferrule_text *confined_path(const char *root, const ferrule_call *call) {
    ferrule_str path = S(".");
    ferrule_text *resolved = NULL;
    ferrule_error *error = NULL;
    ferrule_call_string(call, "path", &path);
    if (ferrule_confine(S(root), path, &resolved, &error) != FERRULE_OK)
        ferrule_call_fail(call, S(ferrule_error_message(error)));
    ferrule_error_free(error);
    return resolved;
}

static bool is_text(ferrule_str bytes) {
    ferrule_writer *probe = ferrule_writer_new();
    bool valid = !memchr(bytes.ptr, 0, bytes.len) && ferrule_writer_string(probe, NULL, bytes) == FERRULE_OK;
    ferrule_writer_free(probe);
    return valid;
}

// Loads a UTF-8 text file into `*text`, which the caller frees. Gives NULL, or why it could not.
static const char *load(const char *path, char **text) {
    struct stat about;
    if (stat(path, &about) != 0) return "there is no such file";
    if (!S_ISREG(about.st_mode)) return "that is not a file: try list_folder";
    if (about.st_size > MAX_FILE_SIZE) return "the file is larger than 4 MiB";
    FILE *file = fopen(path, "rb");
    if (!file) return "the file cannot be read";
    *text = calloc((size_t)about.st_size + 1, 1);
    size_t size = *text ? fread(*text, 1, (size_t)about.st_size, file) : 0;
    bool failed = !*text || ferror(file);
    fclose(file);
    if (failed) return "the file cannot be read";
    return is_text(ferrule_bytes(*text, size)) ? NULL : "the file is not UTF-8 text";
}

static void read_file(void *root, const ferrule_call *call) {
    ferrule_text *path = confined_path(root, call);
    if (!path) return;
    char *text = NULL;
    const char *problem = load(ferrule_text_view(path).ptr, &text);
    problem ? ferrule_call_fail(call, S(problem)) : ferrule_call_reply_text(call, S(text));
    free(text);
    ferrule_text_free(path);
}

// JSON cannot carry a name that is not UTF-8.
static int is_shown(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 && is_text(S(entry->d_name));
}

// Calls `visit` for each entry of a folder in order, without following links. False if the folder cannot be read.
static bool walk(const char *folder, void (*visit)(void *, const char *, const struct stat *), void *state) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_shown, alphasort);
    if (count < 0) return false;
    for (int i = 0; i < count; free(entries[i++])) {
        char path[MAX_PATH];
        struct stat about;
        int length = snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        if (length < MAX_PATH && lstat(path, &about) == 0) visit(state, path, &about);
    }
    free(entries);
    return true;
}

static void describe(void *out, const char *path, const struct stat *about) {
    const char *kind = S_ISDIR(about->st_mode) ? "folder" : S_ISREG(about->st_mode) ? "file" : "other";
    ferrule_writer_object(out, NULL);
    ferrule_writer_string(out, "name", S(strrchr(path, '/') + 1));
    ferrule_writer_string(out, "kind", S(kind));
    ferrule_writer_int(out, "size", about->st_size);
    ferrule_writer_end(out);
}

static void list_folder(void *root, const ferrule_call *call) {
    ferrule_text *path = confined_path(root, call);
    if (!path) return;
    ferrule_writer *out = ferrule_writer_new();
    ferrule_writer_object(out, NULL);
    ferrule_writer_array(out, "entries");
    if (walk(ferrule_text_view(path).ptr, describe, out))
        ferrule_call_reply_json(call, ferrule_writer_view(out));
    else
        ferrule_call_fail(call, S("there is no such folder, or it cannot be read"));
    ferrule_writer_free(out);
    ferrule_text_free(path);
}

struct search {
    const ferrule_call *call;
    const char *wanted;
    size_t folder_length;
    int matches;
    ferrule_writer *out;
};

static void search_entry(void *state, const char *path, const struct stat *about) {
    struct search *search = state;
    char *text = NULL;
    if (search->matches > MAX_MATCHES || ferrule_call_is_cancelled(search->call)) return;
    if (S_ISDIR(about->st_mode)) walk(path, search_entry, search);
    char *line = S_ISREG(about->st_mode) && !load(path, &text) ? text : NULL;
    for (int number = 1; line; number++) {
        char *next = strchr(line, '\n');
        if (next) *next++ = '\0';
        if (strstr(line, search->wanted) && ++search->matches <= MAX_MATCHES) {
            size_t shown = strcspn(line, "\r") < MAX_LINE_SHOWN ? strcspn(line, "\r") : MAX_LINE_SHOWN;
            while ((line[shown] & 0xC0) == 0x80) shown--;  // Not in the middle of a character.
            ferrule_writer_object(search->out, NULL);
            ferrule_writer_string(search->out, "path", S(path + search->folder_length + 1));
            ferrule_writer_int(search->out, "line", number);
            ferrule_writer_string(search->out, "text", ferrule_bytes(line, shown));
            ferrule_writer_end(search->out);
        }
        line = next;
    }
    free(text);
}

static void search_files(void *root, const ferrule_call *call) {
    ferrule_str wanted;
    ferrule_text *path = confined_path(root, call);
    if (!path) return;
    ferrule_call_string(call, "text", &wanted);  // The schema requires it.
    struct search search = {call, wanted.ptr, ferrule_text_view(path).len, 0, ferrule_writer_new()};
    ferrule_writer_object(search.out, NULL);
    ferrule_writer_array(search.out, "matches");
    bool walked = walk(ferrule_text_view(path).ptr, search_entry, &search);
    ferrule_writer_end(search.out);
    ferrule_writer_bool(search.out, "truncated", search.matches > MAX_MATCHES);
    if (walked)
        ferrule_call_reply_json(call, ferrule_writer_view(search.out));
    else
        ferrule_call_fail(call, S("there is no such folder, or it cannot be read"));
    ferrule_writer_free(search.out);
    ferrule_text_free(path);
}

int main(int argc, char **argv) {
    struct stat about;
    if (argc != 2 || stat(argv[1], &about) != 0 || !S_ISDIR(about.st_mode)) {
        fputs("usage: files FOLDER, where FOLDER exists\n", stderr);
        return 2;
    }
    ferrule_str in_folder = FERRULE_JSON({"type": "object", "properties": {
        "path": {"type": "string", "default": "."}}});
    ferrule_str of_file = FERRULE_JSON({"type": "object", "required": ["path"], "properties": {
        "path": {"type": "string"}}});
    ferrule_str for_text = FERRULE_JSON({"type": "object", "required": ["text"], "properties": {
        "text": {"type": "string", "minLength": 1}, "path": {"type": "string", "default": "."}}});

    ferrule_server *server = NULL;
    ferrule_error *error = NULL;
    bool failed =
        ferrule_server_new(NULL, FERRULE_JSON({"name": "files", "version": "1.0.0"}), NULL, &server, &error) ||
        ferrule_server_add_tool(server, S("list_folder"), S("List a folder."), in_folder, list_folder, argv[1], NULL,
                                &error) ||
        ferrule_server_add_tool(server, S("read_file"), S("Read a text file."), of_file, read_file, argv[1], NULL,
                                &error) ||
        ferrule_server_add_tool(server, S("search"), S("Find a text in the UTF-8 files, up to 4 MiB, under a folder."),
                                for_text, search_files, argv[1], NULL, &error) ||
        ferrule_server_run(server, &error);
    if (failed) fprintf(stderr, "files: %s\n", ferrule_error_message(error));
    ferrule_error_free(error);
    ferrule_server_free(server);
    return failed;
}
