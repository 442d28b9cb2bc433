# Sourced by the launchers: replaces the shell with one language's build of a fixture, so that signals reach it.

# launch <fixtures|conformance> <server|client> <language> [argument...]
launch() {
    root=$(cd "$(dirname "$0")/../.." && pwd)
    suite=$1 role=$2 language=$3
    shift 3
    case $language in
    python) exec "$root/build/venv/bin/python" "$root/tests/$suite/python/$role.py" "$@" ;;
    node) exec node "$root/tests/$suite/node/$role.mjs" "$@" ;;
    c) exec "$root/build/c/bin/${suite%s}-$role" "$@" ;;
    esac
    echo "$0: the language is python, node or c, not '$language'" >&2
    exit 2
}
