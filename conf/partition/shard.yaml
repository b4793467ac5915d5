name: shard
num_clients: 10
by: null
