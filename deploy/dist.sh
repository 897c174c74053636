#!/bin/sh
# Builds a release archive for each platform, and their checksums. Run it with `make dist`.
set -eu

refuse() {
	printf 'make dist: %s\n' "$1" >&2
	exit 2
}

case $VERSION in
'' | *[!A-Za-z0-9.+_-]*) refuse "VERSION is '$VERSION'; give one of letters, digits and .+_- such as VERSION=v1.2.3" ;;
esac
for platform in ${PLATFORMS:-''}; do
	case $platform in
	linux/amd64 | linux/arm64 | darwin/amd64 | darwin/arm64) ;;
	*) refuse "PLATFORMS has '$platform'; choose from linux/amd64, linux/arm64, darwin/amd64 and darwin/arm64" ;;
	esac
done

# Nothing reaches DIST until every platform has been built.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

for platform in $PLATFORMS; do
	os=${platform%/*} arch=${platform#*/}
	name=poolroll_${VERSION}_${os}_$arch
	echo "building $name.tar.gz"
	mkdir -p "$work/$name/deploy"
	# shellcheck disable=SC2086 # RELEASE_BUILD is variables, a command and its flags.
	env GOOS="$os" GOARCH="$arch" $RELEASE_BUILD -ldflags="-s -w -X main.releaseVersion=$VERSION" -o "$work/$name/poolroll" ./cmd/poolroll
	# shellcheck disable=SC2086
	(cd sandbox && env GOOS="$os" GOARCH="$arch" $RELEASE_BUILD -ldflags="-s -w $KUBERNETES_VERSION" -o "$work/$name/poolroll-sandbox" ./cmd/poolroll-sandbox)
	# shellcheck disable=SC2086
	(cd sandbox/karpenter && env GOOS="$os" GOARCH="$arch" $RELEASE_BUILD -ldflags='-s -w' -o "$work/$name/poolroll-karpenter" .)
	cp -R LICENSE README.md docs examples "$work/$name"
	cp -R deploy/alerts.yaml deploy/chart deploy/permissions "$work/$name/deploy"
	# Without the variable, the tar of macOS adds a ._ file beside each one.
	COPYFILE_DISABLE=1 tar -C "$work" -czf "$work/$name.tar.gz" "$name"
done

sums=poolroll_${VERSION}_checksums.txt
(cd "$work" && shasum -a 256 poolroll_*.tar.gz >"$sums")
mkdir -p "$DIST"
mv "$work"/*.tar.gz "$work/$sums" "$DIST"
