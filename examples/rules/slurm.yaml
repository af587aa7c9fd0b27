# Drain a Slurm node whose link flaps. Its jobs finish, and it gets no new ones.
#
#	weft rules test --config examples/rules/slurm.yaml --since '30d ago'
#
# Then copy this, and slurm-drain.sh, beside your configuration.
groups:
  compute: {names: "node*"}

rules:
  - name: flapping-node
    on: link.down
    group: compute
    count: 3
    within: 10m
    per: node
    cooldown: 1h
    limit: 4 # a minute: when many flap together, the fault is in their switch
    run: ./slurm-drain.sh
