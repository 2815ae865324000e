# Read by bash before it runs a CI step. It replaces every program with a recorder, which logs the call and succeeds.
#
# GATEKEEPER_FLIP lists the calls that must give the opposite answer, and a program that fails exits with
# GATEKEEPER_FAILURE. A value that only the real runner could know, such as a program's output, contains the character ¤.

__gk_steps=0 __gk_line=1 __gk_file= __gk_log=$GATEKEEPER_CALLS __gk_path=$PATH
if ((BASH_VERSINFO < 4)); then __gk_old_bash=yes; else __gk_old_bash=; fi # macOS has 3.2
FUNCNEST=60
enable -n kill suspend ulimit enable type hash

# KIND STATUS WORD...: log one event and return STATUS, or its opposite. One write a field, as a pipe's commands share the log.
__gk_record() {
    local IFS=$' \n' kind=$1 status=$2 key field fields=()
    shift 2
    key="$PWD $*"
    [[ $GATEKEEPER_FLIP != *$'\036'"$key"$'\036'* ]] || status=$((!status))
    [[ $kind != run || $status == 0 ]] || status=$GATEKEEPER_FAILURE
    if [[ $kind == run && $__gk_log != /dev/null ]]; then
        for field in $(compgen -e); do
            [[ $field == GATEKEEPER_* ]] || fields+=("v$field=${!field-}")
        done
    fi
    local writer=${BASHPID-$RANDOM}
    [[ ${BASHPID-} || $kind == write ]] || writer=$(__gk_pid)
    for field in "k$kind" "s$status" "i$key" "d$PWD" "f$__gk_file" "l$__gk_line" "${@/#/w}" ${fields[@]+"${fields[@]}"}; do
        builtin printf '%s %s\0' "$writer" "$field"
    done >>"$__gk_log"
    return "$status"
}

# Bash 3.2 has no BASHPID. The id of a new process is as good: no other writer has it.
__gk_pid() {
    : &
    builtin echo $!
}

__gk_run() {
    local IFS=_ status=0 line
    while [[ -p /dev/stdin ]] && read -r line; do :; done # else the writer might fail, by chance, on a closed pipe
    __gk_record run 0 "$@" || status=$?
    case "${1##*/} ${2-}" in
        "which "* | "type "* | "command -"[vV]) ((status)) || builtin echo "${!#}" ;;
        "git rev-parse") [[ ${3-} == --show-toplevel ]] && builtin echo "$GATEKEEPER_ROOT" || builtin echo ¤¤git ;;
        *) set -- "$*" && builtin echo "¤¤${1//[^A-Za-z0-9_-]/_}" ;;
    esac
    return "$status"
}

# STATUS WORD...: a condition's answer can be flipped if it depends on an unknown value, or on a file that is missing.
__gk_condition() {
    local IFS=' ' status=$(($1 != 0)) negated=0
    shift
    [[ " $* " != *" ! "* ]] || negated=1
    [[ $* == *¤* || $* == *\$[\{\(]* || (" $* " == *" -"[defrswx]" "* && $status != "$negated") ]] || return "$status"
    __gk_record condition "$status" "$@"
}

__gk_command() {
    if [[ ${1-} != -* ]] && compgen -b -X "!$1" >/dev/null; then builtin "$@"; else __gk_run command "$@"; fi
}

__gk_builtins=" $(compgen -b -k) "
__gk_is_program() { ! declare -F -- "$1" >/dev/null && [[ $__gk_builtins != *[[:space:]]"$1"[[:space:]]* ]]; }

# NAME: make a function stand for a program. `&& :` leaves it to the caller to act on a failure, as a program does.
__gk_stand_in() {
    [[ $1 == *[\ \$\`\'\"\\\;\&\|\<\>\(\)]* ]] || eval "function $1 { __gk_run '$1' \"\$@\" && :; }"
}

# Runs before each command. Bash asks command_not_found_handle only about bare names, so a path needs a function.
# Bash 3.2 never asks, so there every program does.
__gk_watch() {
    local word text=$BASH_COMMAND
    [[ ! $__gk_old_bash || $__gk_file ]] || __gk_line=$((__gk_line + 1)) # it counts the lines of -c from 0
    if ((++__gk_steps > 5000 || BASH_SUBSHELL > 12)); then
        __gk_record endless 0
        exit 1
    fi
    [[ ${PATH-} == "$__gk_path" ]] || PATH=$__gk_path
    [[ $text != *\>* ]] || __gk_record write 0 "$text"
    case $text in
        exec\ [!0-9\<\>\&\{]*) exec() { __gk_run exec "$@"; exit; } ;;
        exec*) unset -f exec ;;
        case\ *) [[ $(__gk_expand "$text" "$@") != *[¤\$]* ]] || __gk_record case 0 "$text" ;;
        for\ * | select\ * | \[* | \(*) ;;
        trap\ [\'\"]*) # bash 3.2 does not say which command a trap is about to run
            word=${text:6} && word=${word%%[ \'\"\;]*}
            if [[ $__gk_old_bash && $word ]] && __gk_is_program "$word"; then __gk_stand_in "$word"; fi
            ;;
        *)
            word=${text%% *}
            [[ $word == *[/\$=\`]* || $__gk_old_bash ]] || return 0
            # In bash 3.2 a subshell here loses the status of a pipe's earlier commands, so a plain word gets none.
            [[ $word != *[!-A-Za-z0-9_./]* ]] || word=$(__gk_expand "$text" "$@") || :
            word=${word%%$'\n'*}
            if [[ $word == */* ]] || { [[ ($text == *PATH=* || $__gk_old_bash) && $word ]] && __gk_is_program "$word"; }; then
                __gk_stand_in "$word"
            fi
            ;;
    esac
    return 0
}

# TEXT ARGUMENT...: print a command's words, one a line, from the program's name on. Always called in a subshell.
__gk_expand() {
    __gk_log=/dev/null
    set +eu
    eval "shift; set -- ${1%%[<>]*}" 2>/dev/null || eval "shift; set -- ${1%% *}" 2>/dev/null || return 0
    while [[ ${1-} == [A-Za-z_]*=* ]]; do shift; done
    builtin printf '%s\n' "$@"
}

__gk_real() { "$@" 2>/dev/null || :; }
for __gk_name in $GATEKEEPER_REAL; do
    eval "${__gk_name##*/}() { __gk_real '$__gk_name' \"\$@\"; }"
done

command_not_found_handle() { __gk_run "$@"; }
command() { __gk_command "$@"; }
sleep() { __gk_steps=$((__gk_steps + 100)); }
cd() { builtin cd "$@" 2>/dev/null || __gk_record condition 0 cd "$@"; }
pushd() { builtin pushd "$@" 2>/dev/null || builtin pushd .; }
source() { if [[ -f $1 ]]; then __gk_name=$1; shift; builtin source "$__gk_name" "$@"; fi; }
function . { source "$@"; }
function [ { local status=0; builtin [ "$@" 2>/dev/null || status=1; __gk_condition "$status" [ "$@"; }
test() { [ "$@" ]; }

set -T
trap '[[ ${FUNCNAME-} == __gk_* || ${BASH_SOURCE-} == "$BASH_ENV" ]] || { __gk_line=$LINENO __gk_file=${BASH_SOURCE-}; __gk_watch "$@"; }' DEBUG
