#!/bin/sh
# Upgrades a sandbox of three clusters, and leaves nothing behind. Run it with `make demo`.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
bin=$here/../../bin
dir=$(mktemp -d)

echo "Starting three clusters, one on each emulated cloud..."
"$bin/poolroll-sandbox" up -f "$here/sandbox.yaml" --dir "$dir/sandbox" >"$dir/log" 2>&1 &
sandbox=$!
trap 'kill "$sandbox" 2>/dev/null || true; wait "$sandbox" || true; rm -rf "$dir"' EXIT
trap 'exit 1' HUP INT TERM

until [ -e "$dir/sandbox/ready" ]; do
	if ! kill -0 "$sandbox" 2>/dev/null; then
		cat "$dir/log" >&2
		exit 1
	fi
	sleep 1
done

. "$dir/sandbox/env"
# The demo has servers of its own, whatever this shell is set up for.
unset TEMPORAL_ADDRESS NATS_URL
upgrade() {
	POOLROLL_STATE_DIR=$dir/state "$bin/poolroll" upgrade -f "$dir/sandbox/fleet.yaml" --max-surge 2 --soak 1s
}

echo "Upgrading their four pools, which takes about a minute..."
if [ -t 1 ]; then
	upgrade
	exit
fi
# Without a terminal, poolroll writes a line for every change. The demo tells each pool's large steps once,
# and leaves out the advice for Terraform.
: >"$dir/told"
{ upgrade || touch "$dir/failed"; } | while IFS= read -r line; do
	case $line in
	??:??:??\ *\]\ adding* | ??:??:??\ *\]\ moving*)
		rest=${line#* }
		step=${rest#*\] }
		step="${rest%% *}: ${step%%;*}"
		if ! grep -qxF "$step" "$dir/told"; then
			echo "$step" >>"$dir/told"
			echo "${line%% *} $step"
		fi
		;;
	??:??:??\ * | "Where Terraform"* | "  "*) ;;
	*) printf '%s\n' "$line" ;;
	esac
done
[ ! -e "$dir/failed" ]
