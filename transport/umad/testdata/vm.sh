#!/bin/bash
# Runs TestRealDriver against Linux's own ib_umad, in a virtual machine with a soft RoCE port.
# Needs amd64 Debian with qemu-system-x86, busybox-static, iproute2 and cpio. Takes a
# linux-image package as its argument, or downloads the current one. Needs no root.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
package=${1:+$(realpath "$1")}
mkdir -p "$work"/root/{bin,proc,sys,dev}
CGO_ENABLED=0 go test -C "$(dirname "$0")/.." -c -o "$work/root/bin/umad.test"
cd "$work"

if [ -z "$package" ]; then
	apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2}')"
	package=$(echo linux-image-*.deb)
fi
dpkg -x "$package" kernel
modules="crc32_generic udp_tunnel ip6_udp_tunnel ib_core ib_uverbs ib_umad rdma_rxe dummy"
for module in $modules; do
	find kernel -name "$module.ko*" -exec cp {} root/ \;
done
rdma=$(command -v rdma)
cp "$(command -v busybox)" "$rdma" root/bin/
ldd "$rdma" | grep -o '/[^ ]*' | xargs cp --parents -L -t root

cat >root/init <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
for module in $modules; do insmod /\$module.ko*; done
ip link set lo up; ip link set dummy0 up; ip -6 address add fd00::1/64 dev dummy0
rdma link add rxe0 type rxe netdev dummy0
until grep -qs ^fd00 /sys/class/infiniband/rxe0/ports/1/gids/*; do sleep 0.1; done
PATH=/bin WEFT_SOFT_ROCE=1 umad.test -test.v -test.run RealDriver -test.timeout 30s
poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >initrd

timeout 120 qemu-system-x86_64 -accel tcg -m 512 -nic none -nographic -no-reboot \
	-kernel kernel/boot/vmlinuz-* -initrd initrd -append 'console=ttyS0 quiet panic=-1' </dev/null | tee console
grep -q '^--- PASS: TestRealDriver' console
