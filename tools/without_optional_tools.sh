#!/usr/bin/env bash
# Run a command as on a machine with only Python, make and a shell: tools/without_optional_tools.sh make test
set -euo pipefail

bare=$(mktemp -d)
trap 'rm -r "$bare"' EXIT
for program in make python3 sh cat cp grep touch; do
    ln -s "$(command -v "$program")" "$bare/$program"
done
# The dynamic linker finds these first, and gives up.
touch "$bare"/{libvulkan.so,libvulkan.so.1,libEGL.so,libEGL.so.1,libcuda.so.1}

env -u CI PATH="$bare" LD_LIBRARY_PATH="$bare${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" LAVAPIPE_FOLDER="$bare" "$@"
