# Read by ./build, in the folder that also becomes the archive.
name: weft
version: ${VERSION}
arch: ${GOARCH}
section: net
maintainer: The Weft project
license: Apache-2.0
description: |
  Subnet manager for InfiniBand and Omni-Path
  Weft takes the place of OpenSM or opa-fm. It repairs a fault by touching only
  what broke, keeps every change in an event log, and publishes that log over
  NATS.
umask: 0o022
contents:
  - {src: weft, dst: /usr/bin/weft}
  - {src: weft@.service, dst: /usr/lib/systemd/system/weft@.service}
  - {src: weft.sysusers, dst: /usr/lib/sysusers.d/weft.conf}
  - {src: 90-weft.rules, dst: /usr/lib/udev/rules.d/90-weft.rules}
  - {src: weft.8.gz, dst: /usr/share/man/man8/weft.8.gz}
  - {src: weft.bash, dst: /usr/share/bash-completion/completions/weft}
  - {src: weft.fish, dst: /usr/share/fish/vendor_completions.d/weft.fish}
  - {src: weft.zsh, dst: /usr/share/zsh/vendor-completions/_weft, packager: deb}
  - {src: weft.zsh, dst: /usr/share/zsh/site-functions/_weft, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/weft/copyright}
  - {src: README.md, dst: /usr/share/doc/weft/README.md}
  - {src: docs, dst: /usr/share/doc/weft/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/weft/examples, type: tree}
  - {dst: /etc/weft, type: dir}
scripts:
  postinstall: ../../packaging/postinstall
  preremove: ../../packaging/preremove
