#!/usr/bin/env bash
# Fills a folder with the image's root file system, on Debian.
#
#   deploy/image-root.sh PROGRAM FOLDER
set -euo pipefail
umask 022

program=${1:?usage: image-root.sh PROGRAM FOLDER}
root=${2:?usage: image-root.sh PROGRAM FOLDER}
sources=$(dirname "$(realpath "$0")")/..

install -Ds "$program" "$root/usr/local/bin/inlay"
# oneTBB opens its allocator as it runs, so ldd does not list that.
ldd "$program" | grep -o '/[^ ]*' | sed -n 'p; s/libtbb\.so.*/libtbbmalloc.so.2/p' |
  xargs cp --parents --dereference -t "$root"

# Triton's images have their program at these two places.
mkdir -p "$root/opt/tritonserver/bin"
ln -s /usr/local/bin/inlay "$root/usr/local/bin/tritonserver"
ln -s /usr/local/bin/inlay "$root/opt/tritonserver/bin/tritonserver"

# For downloads. The container's runtime supplies hosts and resolv.conf.
install -Dm 644 -t "$root/etc/ssl/certs" /etc/ssl/certs/ca-certificates.crt
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
# A new volume inherits this mode, so any user that the container runs as can write.
install -dm 1777 "$root/cache"

install -Dm 644 -t "$root/models" "$sources/examples/digits/digits.onnx"
