name: iid
num_clients: 10
