#!/bin/sh
# Print each link that fails from now on, as JSON, with the stock nats command.
#
#	examples/link-down.sh /var/lib/weft
state=$(realpath "${1:-/var/lib/weft}") || exit
exec nats --context "$state/nats.json" subscribe --raw --stream WEFT_default --new 'weft.default.events.*.*.link.down'
