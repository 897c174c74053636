#!/bin/sh
# Builds what the demo needs, and says how far it has come. Run it with `make demo`.
set -eu
cd "$(dirname "$0")/../.."

log=$(mktemp)
trap 'rm -f "$log"' EXIT
trap 'exit 1' HUP INT TERM

# build MODULE PROGRAM WHAT
build() {
	echo "Building bin/$2, which holds $3."
	# This fetches the modules, and names each on a line of its own.
	stale=$(go -C "$1" list -deps -f '{{if .Stale}}x{{end}}' "./cmd/$2" 2>"$log") || {
		cat "$log" >&2
		exit 1
	}
	packages=$(echo "$stale" | grep -c x || true)
	if [ "$packages" -gt 100 ]; then
		echo "  $packages packages are to be compiled. That takes $4 minutes on two cores, and only the first time."
	fi
	# With -v, Go names each package as it compiles it.
	{ GOFLAGS="$(go env GOFLAGS) -v" make -s "bin/$2" 2>&1 || echo "failed"; } | tee "$log" | {
		compiled=0
		while read -r _; do
			compiled=$((compiled + 1))
			if [ $((compiled % 250)) -eq 0 ]; then
				echo "  $(date +%T) $compiled of $packages"
			fi
		done
	}
	if [ "$(tail -n 1 "$log")" = failed ]; then
		grep '[ :]' "$log" >&2
		exit 1
	fi
}

echo "The first run downloads the Go modules of both programs."
build . poolroll "Temporal, NATS and the three clouds' SDKs" "up to 11"
build sandbox poolroll-sandbox "etcd and Kubernetes' control plane" "up to 5"
