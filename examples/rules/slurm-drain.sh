#!/bin/sh
# Drain the Slurm node that a rule fired for. See slurm.yaml.
set -eu

# A host chooses its own description, and scontrol would take ALL or node[1-99] for many nodes.
case $WEFT_HOST in
'' | *[!A-Za-z0-9._-]* | [Aa][Ll][Ll])
	echo "$WEFT_GUID does not describe itself by a host name" >&2
	exit 1
	;;
esac

exec scontrol update "NodeName=$WEFT_HOST" State=DRAIN "Reason=Fabric link failed $WEFT_COUNT times (Weft event $WEFT_SEQ)"
