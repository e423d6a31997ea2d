# shellcheck shell=bash
# Start, find and end the lab's processes.

die() { echo "lab: $*" >&2; exit 1; }

spawn() {  # NAME COMMAND...: run in a process group of its own, which `down` ends
    local name=$1; shift
    echo "lab: spawned $name" >>"$LAB/log/$name.log"
    setsid "$@" </dev/null >>"$LAB/log/$name.log" 2>&1 9>&- &
    echo "$! $(birth $!)" >"$LAB/pid/$name"
}

locked() {  # COMMAND...: one at a time, so that hosts can be added and removed side by side
    (flock 9; "$@") 9>"$LAB/state/lock"
}

birth() {  # PID: the boot and the clock tick at which the process started
    local tick
    tick=$(sed 's/.*) //' "/proc/$1/stat" | cut -d' ' -f20)
    echo "$(cat /proc/sys/kernel/random/boot_id):$tick"
}

pid_of() {  # NAME: fails unless that very process still runs, so a reused number is never touched
    local pid born
    read -r pid born <"$LAB/pid/$1" && [ "$born" = "$(birth "$pid")" ] && echo "$pid"
} 2>/dev/null

end() {  # NAME
    local pid
    if pid=$(pid_of "$1"); then kill -KILL -- "-$pid"; fi
    rm -f "$LAB/pid/$1"
}

await() {  # WHAT COMMAND...
    local what=$1; shift
    for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
    die "gave up waiting for $what; see $LAB/log"
}

await_log() {  # NAME PATTERN: until the process has logged this since it was spawned
    await "$1" has_logged_or_ended "$@"
    pid_of "$1" >/dev/null || die "$1 did not start; see $LAB/log/$1.log"
}

has_logged_or_ended() {  # NAME PATTERN
    ! pid_of "$1" || [ "$(sed -n "/^lab: spawned/q; /$2/p" <(tac "$LAB/log/$1.log"))" ]
}
