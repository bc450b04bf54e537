#!/bin/sh
# One task of kernmill's job array. Usage: FOLDER COUNT own-cache|same-cache COMMAND...
# It leaves K.log in FOLDER, and K.json unless it is lost.
shard=$SLURM_ARRAY_TASK_ID
folder=$1 count=$2 cache=$3
shift 3
exec >"$folder/$shard.log" 2>&1

# Steps run on the node's own disk, and their results go to the shared cache.
if [ "$cache" = own-cache ]; then
  KERNMILL_CACHE=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/kernmill-XXXXXX") || exit
  export KERNMILL_CACHE
  trap 'rm -rf "$KERNMILL_CACHE"' EXIT
  trap 'exit 143' HUP INT TERM
fi
"$@" --shard "$shard/$count" --report "$folder/$shard.json"
