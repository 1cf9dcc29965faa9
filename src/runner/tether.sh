#!/bin/sh
# Runs a command until it ends or standard input closes, then removes a directory.
#
# usage: tether.sh DIRECTORY COMMAND...
#
# The controller holds the other end of standard input, so even its SIGKILL ends the command.
# Only the command's process group is signalled: each container's monitor has left it.

dir=$1
shift
exec 3<&0 </dev/null

setsid "$@" 3<&- &
command=$!
{
    read -r _ <&3
    kill -s TERM -- "-$command" || kill "$command"
} 2>/dev/null &
watcher=$!

wait "$command"
code=$?
kill "$watcher" 2>/dev/null
cd / && rm -rf "$dir"
exit "$code"
