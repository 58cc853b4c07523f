#!/usr/bin/env bash
# Makes build/holdfast_VERSION_ARCHITECTURE.deb from the program in build/. It needs no root.
# DEBFULLNAME and DEBEMAIL name the maintainer, as for Debian's own tools.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
umask 022

# dpkg-shlibdeps wants the layout of a source package around it.
work=$PWD/build/package
root=$work/debian/holdfast
rm -rf "$work"
mkdir -p "$root/DEBIAN" "$root/etc/holdfast/certs"
touch "$work/debian/control"

DESTDIR=$root cmake --install build --prefix /usr >/dev/null
# The names of functions stay, for stack traces and profiles.
strip --strip-debug "$root/usr/bin/holdfast"
gzip -9n "$root/usr/share/man/man1/holdfast.1"
install -m 644 conf/examples/{member,proxy}.yaml "$root/etc/holdfast"
printf '/etc/holdfast/%s.yaml\n' member proxy >"$root/DEBIAN/conffiles"
install -m 755 conf/package/{postinst,prerm,postrm} "$root/DEBIAN"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"

read -r _ version _ < <(build/holdfast version)
architecture=$(dpkg --print-architecture)
libraries=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 "$root/usr/bin/holdfast")
control=$(<conf/package/control)
fill() { control=${control//"\${$1}"/"$2"}; }
fill version "$version"
fill architecture "$architecture"
fill maintainer "${DEBFULLNAME:-Holdfast} <${DEBEMAIL:-root@localhost}>"
fill kibibytes "$(du -sk "$root" | cut -f1)"
fill libraries "${libraries#shlibs:Depends=}"
echo "$control" >"$root/DEBIAN/control"

# One package at a time, so that build/holdfast_*.deb names it.
rm -f build/holdfast_*.deb
package=build/holdfast_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zzstd -z9 --build "$root" "$package" >/dev/null
echo "$package"
