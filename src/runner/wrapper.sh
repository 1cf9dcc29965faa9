#!/bin/sh
# Runs one job, on any backend, and records how it ended.
#
# usage: wrapper.sh LOG STATUS STDIN SECRETS PIPE COMMAND...
#
# SECRETS is a file of `export` lines. PIPE is a free name in a writable directory.

job_log=$1 job_status=$2 job_stdin=$3 job_secrets=$4 job_pipe=$5
shift 5
exec >>"$job_log" 2>&1

job_path=$PATH
PATH=/usr/bin:/bin:$PATH

# The memory cgroup, v1 or v2. A container may see its own at the root of the mount.
# Apptainer's containers have that mount at /.job/cgroup.
job_cgroup=
while IFS=: read -r _ job_controllers job_group; do
    case ,$job_controllers, in
    *,memory,*) job_root=/sys/fs/cgroup/memory ;;
    ,,) [ -z "$job_cgroup" ] || continue; job_root=/sys/fs/cgroup ;;
    *) continue ;;
    esac
    [ ! -d /.job/cgroup ] || job_root=/.job/cgroup
    job_cgroup=$job_root$job_group
    [ -d "$job_cgroup" ] || job_cgroup=$job_root
done </proc/self/cgroup

read_counters() {
    job_kills=0 job_peak=null
    for job_file in "$job_cgroup/memory.events" "$job_cgroup/memory.oom_control"; do
        [ -r "$job_file" ] || continue
        while read -r job_key job_count; do
            [ "$job_key" != oom_kill ] || job_kills=$job_count
        done <"$job_file"
    done
    for job_file in "$job_cgroup/memory.peak" "$job_cgroup/memory.max_usage_in_bytes"; do
        [ -r "$job_file" ] && read -r job_peak <"$job_file"
    done
}

# usage: finish CODE FAULT
finish() {
    read_counters
    printf '{"exit": %d, "oom_kills": %d, "peak_memory": %s, "fault": %s}\n' \
        "$1" "$((${job_kills:-0} - ${job_kills_before:-0}))" "${job_peak:-null}" "$2" >"$job_status" ||
        exit 74
    exit "$1"
}

# Outside a container the cgroup is shared, and has a past.
read_counters
job_kills_before=$job_kills

job_program=$(PATH=$job_path command -v -- "$1")
case $job_program in
*/*) [ -f "$job_program" ] && [ -x "$job_program" ] ;;
*) [ -n "$job_program" ] ;;
esac || finish 127 '"no_program"'

# A session of its own keeps the job's `kill 0` from this script, and its prompts from a terminal.
job_setsid=$(command -v setsid) || finish 127 '"no_setsid"'

# Given the file itself, a job's `echo >/dev/stderr` would truncate it.
mkfifo "$job_pipe" || finish 74 '"log"'
cat "$job_pipe" &
job_copier=$!
exec 3>"$job_pipe"
rm -f "$job_pipe"

(
    PATH=$job_path
    # shellcheck disable=SC1090
    . "$job_secrets"
    exec "$job_setsid" -- "$@"
) <"$job_stdin" >&3 2>&3 3>&-
job_code=$?
exec 3>&-

# A process left behind may hold the pipe open. It gets a second, which lets a `tee` finish.
# After that the copier goes once it has caught up (S), or after five seconds of a flood.
# As a rule it ends at once, so the first looks come without a pause.
job_ticks=-20
while read -r _ _ job_state _ 2>/dev/null <"/proc/$job_copier/stat" && [ "$job_state" != Z ]; do
    [ "$job_state" = D ] || job_ticks=$((job_ticks + 1))
    if [ "$job_ticks" -gt 500 ] || { [ "$job_ticks" -gt 100 ] && [ "$job_state" = S ]; }; then
        kill "$job_copier"
        finish "$job_code" null
    fi
    if [ "$job_ticks" -ge 0 ] || [ "$job_state" = D ]; then sleep 0.01; fi
done
wait "$job_copier" || finish 74 '"log"'
finish "$job_code" null
