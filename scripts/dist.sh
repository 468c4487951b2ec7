#!/bin/sh
# usage: scripts/dist.sh VERSION FOLDER OS_ARCH...
# Builds a release archive for each platform, and their checksums. Run `make dist`.
set -eu

version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
shift 2

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/archives"

for platform; do
	name=toolpool_${version}_$platform
	os=${platform%_*}
	echo "building $name"
	CGO_ENABLED=0 GOOS=$os GOARCH=${platform#*_} \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/" ./cmd/toolpool
	cp -R LICENSE README.md docs proto "$stage/$name"
	if [ "$os" = windows ]; then
		(cd "$stage" && zip -qr "archives/$name.zip" "$name")
	else
		tar -czf "$stage/archives/$name.tar.gz" -C "$stage" "$name"
	fi
done

cd "$stage/archives"
sum=$(command -v sha256sum || echo "shasum -a 256")
$sum -- * >"$out/toolpool_${version}_checksums.txt"
mv -- * "$out"
