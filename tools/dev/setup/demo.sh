#!/bin/sh
# Finds the faces in a photo, fetching what that takes: demo.sh BUILD_FOLDER [IMAGE]
set -eu

build=$1
image=${2:-}
drawn=$build/demo/faces.png

if ! model=$("$build/apunn-fetch" yunet); then
    echo "demo: YuNet could not be fetched, so the demo goes on with MTCNN" >&2
    model=$("$build/apunn-fetch" mtcnn)
fi

if [ -z "$image" ]; then
    image=$("$build/apunn-fetch" --dir "$build/demo" astronaut)
fi

mkdir -p "$build/demo"
"$build/apunn" detect -m "$model" --draw "$drawn" -- "$image"
echo "demo: the faces are marked in $drawn; try your own with: $build/apunn detect PHOTO" >&2
