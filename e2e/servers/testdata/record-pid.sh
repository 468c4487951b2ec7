# usage: sh record-pid.sh FILE COMMAND...
# Runs the command with its process id in the file, so that a test can kill it.
echo $$ >"$1"
shift
exec "$@"
